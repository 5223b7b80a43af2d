"""What `status` says of each source, and what it costs."""

from datetime import timedelta

import pytest

from grant_webhook.attention.status import TypeCount, read_status, status_and_activity
from grant_webhook.aws.connection import AwsError
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import from_iso, now
from tests.support import award


def grant(desk):
    desk.app.audit_lines()
    return read_status(desk.deployment).sources[0]


def test_ignored_types_and_unknown_sources_are_counts_and_no_problem(app, desk):
    desk.deliver(award(1, type="ping"), award(2, type="ping"), award(3))
    app.post(Request(b"", {}, now()), "wp-admin")
    app.audit_lines()
    report = read_status(desk.deployment)
    assert report.healthy
    assert report.ignored_this_week == [TypeCount("grant", "ping", 2)]
    assert report.unknown_source_calls_this_week == 1


def test_a_source_that_has_never_sent_is_not_called_healthy_though_a_scanner_has_called(app, desk, run):
    app.post(Request(award(), {}, now()))
    assert grant(desk).state == "no delivery yet"
    ran = run("status")
    assert (ran.code, ran.out.partition(":")[0]) == (0, "No delivery yet")
    desk.deliver(award())
    report = read_status(desk.deployment)
    assert report.headline == "Healthy"
    assert [one.state for one in report.sources[:2]] == ["healthy", "no delivery yet"]


def test_a_source_that_is_always_rejected_shows_its_last_delivery(app, desk):
    app.send(award(), secret="their new secret")
    row = grant(desk)
    assert row.last_delivery is not None
    assert (row.state, row.last_outcome, row.last_accepted) == ("needs attention", "ERR_BAD_SIGNATURE", None)


@pytest.mark.parametrize(("body", "outcome"), [(award(), "DUPLICATE"), (award(4, type="ping"), "IGNORED")])
def test_a_repeat_or_an_ignored_event_is_the_last_delivery_but_not_the_last_accepted(desk, wait, body, outcome):
    desk.deliver(award())
    first = grant(desk)
    wait(hours=1)
    desk.deliver(body)
    row = grant(desk)
    assert (row.last_outcome, row.last_accepted) == (outcome, first.last_accepted)
    assert (from_iso(row.last_delivery) - from_iso(row.last_accepted)).seconds >= 3600


@pytest.mark.parametrize("types", [("ping", "award_status_changed"), ("award_status_changed", "ping")])
def test_of_several_outcomes_in_one_minute_the_last_is_shown(desk, wait, types):
    wait(seconds=61 - now().second)
    desk.deliver(*(award(number, type=name) for number, name in enumerate(types)))
    assert grant(desk).last_outcome == ("IGNORED" if types[-1] == "ping" else "ACCEPTED")


def test_status_does_without_the_log(desk, wait, monkeypatch):
    def throttled(*_):
        raise AwsError("logs", "FilterLogEvents", "ThrottlingException")

    wait(seconds=61 - now().second)
    desk.deliver(award(), award())
    monkeypatch.setattr("grant_webhook.attention.status.lines_with", throttled)
    assert grant(desk).last_outcome in ("ACCEPTED", "DUPLICATE")


@pytest.mark.parametrize("has_monitor_run", [False, True])
def test_the_last_accepted_delivery_outlasts_the_metrics(app, desk, wait, has_monitor_run):
    desk.deliver(award())
    app.audit_lines()
    if has_monitor_run:
        desk.monitor()
    wait(days=30)
    assert grant(desk).last_accepted == app.entry("evt_AWD-7781_3").metadata.received_at


def test_the_activity_has_every_period_and_reaches_further_back_than_the_weeks_counts(app, desk, wait):
    app.post(Request(b"", {}, now()), "wp-admin")
    app.audit_lines()
    wait(days=10)
    desk.deliver(award(1), award(1), award(2))
    app.audit_lines()
    report, activity = status_and_activity(desk.deployment, timedelta(days=14), timedelta(days=1))
    assert report.unknown_source_calls_this_week == 0
    assert list(activity.values()) == [*[{}] * 3, {"ERR_UNKNOWN_SOURCE": 1}, *[{}] * 9, {"ACCEPTED": 2, "DUPLICATE": 1}]
