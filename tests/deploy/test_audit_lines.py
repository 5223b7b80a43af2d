"""The lines that a function prints, with Powertools' own settings at their least helpful."""

import json
import sys

from tests.deployment.project import run

PROGRAM = """
import logging
from grant_webhook.aws.audit_log import print_audit_lines
from grant_webhook.events import audit
from grant_webhook.gate.outcome import Outcome

logging.getLogger().setLevel("CRITICAL")
print_audit_lines("ours")
audit.record(Outcome.ERR_UNAVAILABLE, "grant", "50%s\\udc80", detail=None, secret_never_set=1)
audit.record(audit.Action.QUEUED, "grant", "evt_1")
audit.record(audit.Action.SWEPT, None, oldest_pending_seconds=0)
audit.record(Outcome.ACCEPTED, "_doctor")
"""
SETTINGS = {
    "AWS_LAMBDA_LOG_LEVEL": "FATAL",
    "POWERTOOLS_LOG_LEVEL": "CRITICAL",
    "POWERTOOLS_DEV": "true",
    "POWERTOOLS_METRICS_DISABLED": "true",
    "POWERTOOLS_SERVICE_NAME": "theirs",
    "_X_AMZN_TRACE_ID": "Root=1-0-0",
}


def test_no_setting_drops_a_line_or_changes_its_fields_or_metrics():
    printed = run(sys.executable, "-c", PROGRAM, **SETTINGS).stdout
    refused, queued, idle, of_doctor = map(json.loads, printed.splitlines())

    assert " ".join(sorted(queued)) == "control event_id level message outcome source stack timestamp trace"
    assert queued["timestamp"].endswith("+00:00")
    assert (refused["event_id"], refused["decisions"]) == ("50%s\udc80", 1)
    assert "detail" not in refused
    assert refused["_aws"]["CloudWatchMetrics"] == [
        {"Namespace": "GrantWebhook", "Dimensions": [dimensions], "Metrics": [{"Name": name, "Unit": "Count"}]}
        for name, dimensions in (("decisions", ["stack", "source", "outcome"]), ("secret_never_set", ["stack"]))
    ]
    assert "_aws" not in idle
    assert "_aws" not in of_doctor
