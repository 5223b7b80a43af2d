import pytest

from grant_webhook.aws.cloudwatch import Topic
from grant_webhook.aws.connection import Aws
from tests.mending.office import Office

PRESETS = ("donorbox", "gocardless", "grant", "paypal", "salesforce", "stripe", "twilio", "woocommerce")
SOURCES = (
    "".join(f'[sources.{name}]\npreset = "{name}"\n' for name in PRESETS)
    + """
[destinations.crm]
url = "CRM_URL"

[sources.posted]
preset = "grant"
to = ["crm", "queue"]

[sources.posted-stripe]
preset = "stripe"
to = ["crm", "queue"]

[sources.counted]
preset = "grant"
order.consecutive = true

[sources.payments]
preset = "grant"
event.accept = ["award_status_changed", "payment_made"]
order.late = "deliver"

[sources.undated]
preset = "grant"
event.occurred_at = "arrival_time()"
"""
)


@pytest.fixture
def sources_file(tmp_path, monkeypatch, crm):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "sources.toml"
    path.write_text(SOURCES.replace("CRM_URL", crm.url))
    return path


@pytest.fixture
def office(wait, app, run, sources_file, monkeypatch):
    office, call = Office(app, run, wait, sources_file), Aws.call

    def watched(aws, service, operation, **request):
        for watcher in office.before_each_call.copy():
            watcher(service, operation, request)
        return call(aws, service, operation, **request)

    monkeypatch.setattr(Aws, "call", watched)
    monkeypatch.setattr(Topic, "publish", lambda _, subject, text: office.mails.append(f"{subject}\n{text}"))
    return office
