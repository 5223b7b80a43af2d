"""An export as a funder gives it is imported at its right value and time, or the import stops and says what to pass."""

import json
import re
import shlex

import pytest

from tests.replay.steps import charge
from tests.support import award

STRIPE = ("--match", "data.object.id", "--set", "type=charge.succeeded", "--column", "Created=created")
STRIPE += ("--timezone", "UTC")
PORTAL = "id,type,created,award_id,status"


@pytest.fixture
def sources_file(sources_file):
    portal = "[sources.portal]\npreset = 'grant'\norder.by = 'time'\norder.late = 'deliver'\nevent.timezone = ''\n"
    live = "[sources.live]\npreset = 'grant'\nevent.when = 'livemode'\n"
    text = sources_file.read_text().replace('preset = "stripe"\n', 'preset = "stripe"\nmoney.types = []\n')
    sources_file.write_text(f"{text}{portal}{live}[sources.gifts]\npreset = 'stripe'\n")
    return sources_file


def advice(ran, index=0):
    """An option that the command has printed, as a shell would pass it."""
    return shlex.split(re.findall(r'--compute "[^"]*"', ran.out + ran.err)[index])


def received(app, source, *bodies):
    for body in bodies:
        app.send(body, source)
    app.events()


def amounts(app):
    return [message["payload"]["data"]["object"]["amount"] for message in app.events()]


@pytest.mark.parametrize("signed", [[], [charge(1, amount=2500)], [charge(1, amount="25.00")]])
@pytest.mark.parametrize("amount", ["19.99", "50", "5000"])
def test_no_column_lands_unasked_on_a_number_of_the_senders_however_large_its_cells(app, bring, signed, amount):
    received(app, "stripe", *signed)
    rows = ["id,Created,data object amount", f"ch_2,2025-03-04 08:00,{amount}"]
    stopped = bring("stripe", rows, *STRIPE, "--yes")
    if signed:
        assert (stopped.code, app.events()) == (1, [])
        assert "would be the sender's data.object.amount, which may be in other units" in stopped.err
    else:  # Nothing has shown such a field, so the column keeps its own name.
        assert [message["payload"]["data_object_amount"] for message in app.events()] == [amount]


def test_the_advice_about_units_works_as_it_is_printed(app, bring):
    received(app, "stripe", charge(1, amount=2500))
    rows = ["id,Created,Amount", "ch_2,2025-03-04 08:00,19.99"]
    option, expression = advice(bring("stripe", rows, *STRIPE, "--yes"))
    assert bring("stripe", rows, *STRIPE, option, expression.replace("FACTOR", "100"), "--yes").code == 0
    assert amounts(app) == [1999]


def test_even_the_senders_own_name_is_asked_about_where_the_rules_say_that_it_counts_cents(app, bring):
    rows = ["id,type,created,data.object.id,data.object.amount", "evt_1,charge.succeeded,1740988800,ch_1,25.00"]
    assert "may be in other units" in bring("gifts", rows, "--yes").err


def test_a_records_id_is_not_taken_for_the_events_unless_the_operator_says_so(app, bring):
    rows, options = ["id,Created", "ch_1,2025-03-03 08:00"], (*STRIPE[2:], "--yes")
    stopped = bring("stripe", rows, *options)
    assert (stopped.code, app.events()) == (1, [])
    assert "--match data.object.id" in stopped.err
    assert bring("stripe", rows, *options, "--column", "id=id").code == 0
    assert [message["event_id"] for message in app.events()] == ["ch_1"]


def test_the_operator_can_say_that_the_units_are_the_same(app, bring):
    received(app, "stripe", charge(1, amount=25))
    rows = ["id,Created,Amount", "ch_2,2025-03-04 08:00,50.00"]
    bring("stripe", rows, *STRIPE, "--column", "Amount=data.object.amount", "--yes")
    assert amounts(app) == [50]


class TestADateWithNoTime:
    ROWS = (PORTAL, "e2,award_status_changed,12/28/2025,A,approved")
    ZONE = ("--timezone", "America/New_York")

    @pytest.fixture(autouse=True)
    def _submitted(self, app):
        received(app, "portal", award(None, "A", id="e1", created="2025-12-28T15:15:00Z", status="submitted"))

    def test_it_stops_where_the_day_alone_cannot_order_it(self, app, bring):
        ran = bring("portal", self.ROWS, *self.ZONE, "--yes")
        assert (ran.code, app.events()) == (1, [])
        assert "the day alone cannot order it" in ran.out
        assert "--same-day" in ran.out

    @pytest.mark.parametrize(
        ("place", "time", "is_late"), [("last", "2025-12-28T15:15:01Z", False), ("first", "2025-12-28T05:00:00Z", True)]
    )
    def test_the_operator_settles_it(self, app, bring, place, time, is_late):
        assert bring("portal", self.ROWS, *self.ZONE, "--same-day", place, "--yes").code == 0
        assert [(one["occurred_at"], one["late"]) for one in app.events()] == [(time, is_late)]
        assert "1 already held" in bring("portal", self.ROWS, *self.ZONE, "--yes").out

    def test_two_rows_of_one_day_stop_too_and_another_day_or_resource_does_not(self, bring):
        days = [(29, "A"), (28, "B"), (30, "C"), (30, "C")]
        rows = [f"r{at},award_status_changed,12/{day}/2025,{name},approved" for at, (day, name) in enumerate(days)]
        ran = bring("portal", [PORTAL, *rows], *self.ZONE, "--dry-run", "--json")
        assert [line["finding"] for line in ran.json[:4]] == ["new", "new", "invalid", "invalid"]


def test_a_date_agrees_with_any_time_that_day_in_unix_seconds_too(app, bring):
    received(app, "stripe", charge(1))
    assert "1 already held." in bring("stripe", ["id,Created", "ch_1,2025-03-03"], *STRIPE, "--dry-run").out


@pytest.mark.parametrize(("time", "finding"), [("07:59:56", "already held"), ("07:50:00", "differs")])
def test_a_record_is_made_a_moment_before_its_event(app, bring, time, finding):
    received(app, "stripe", charge(1))  # At 08:00:00.
    assert f"1 {finding}." in bring("stripe", ["id,Created", f"ch_1,2025-03-03 {time}"], *STRIPE, "--dry-run").out


def test_a_time_in_its_own_column_stops_a_row_until_it_is_joined(app, bring):
    rows = ["id,type,Date,Time,TimeZone,award_id", "e1,deadline_updated,11/29/2025,22:34:28,PST,A"]
    options = "--column", "Date=created", "--timezone", "America/Los_Angeles", "--yes"
    stopped = bring("portal", rows, *options)
    assert (stopped.code, app.events()) == (1, [])
    bring("portal", rows, *options, *advice(stopped))
    assert [message["occurred_at"] for message in app.events()] == ["2025-11-30T06:34:28Z"]


def test_a_zones_name_must_be_that_of_the_stated_zone_and_tells_a_repeated_hour_apart(app, bring):
    rows = ["id,type,Date,Time,TimeZone,award_id"]
    rows += (f"{zone},deadline_updated,2025-11-02,01:30:00,{zone},A" for zone in ("PDT", "PST", "GMT+01:00", "EST"))
    joined = "--compute", "created=join(' ', [Date, Time, time_zone])"
    ran = bring("portal", rows, *joined, "--timezone", "America/Los_Angeles", "--yes")
    assert "Row 5: created is in EST" in ran.out
    assert [message["occurred_at"][11:16] for message in app.events()] == ["00:30", "08:30", "09:30"]


def test_letter_case_makes_no_difference_and_the_files_own_words_must_be_mapped(app, bring):
    time = "2025-12-01T10:00:00Z"
    received(app, "portal", award(None, "A", id="e1", created=time, status="approved"))
    words = {"A": "Approved", "B": "APPROVED", "C": "Paid", "D": "Void"}
    rows = [PORTAL, *(f"e{at},Award Status Changed,{time},{name},{words[name]}" for at, name in enumerate(words, 1))]
    assert "1 new, 1 already held, 2 invalid." in bring("portal", rows, "--yes").out
    assert [message["payload"]["status"] for message in app.events()] == ["approved"]
    ran = bring(
        "portal", rows, "--compute", "status=get({approved: 'approved', paid: 'settled'}, lower(Status))", "--yes"
    )
    assert "status 'Void' gets no value from its --compute" in ran.out
    assert [message["payload"]["status"] for message in app.events()] == ["settled"]


@pytest.mark.parametrize("match", [(), ("--match", "award_id", "--match", "status")], ids=["by id", "by fields"])
def test_a_row_that_came_before_any_signed_event_agrees_with_its_own(app, bring, match):
    rows = [f"{PORTAL},amount", 'e1,award_status_changed,2025-12-01T10:00:00Z,A,Under Review,"$25,000.00"']
    bring("portal", rows, *match, "--no-send", "--yes")
    app.send(award(None, "A", id="e1", created="2025-12-01T10:00:00Z", status="under_review", amount=25000), "portal")
    assert (len(app.events()), app.problems()) == (bool(match), {})


def test_one_dry_run_names_everything_that_is_wrong(app, bring):
    signed = {"id": 1, "action": "new", "donation_date": "2026-01-01T00:00:00Z", "amount": 2500, "status": "paid"}
    received(app, "donorbox", json.dumps([signed]).encode())
    rows = ["ID,Donation date,Amount,Status", "2,03/04/2026 10:00,25.00,Done", "3,03/05/2026 10:00,n/a,paid"]
    ran = bring("donorbox", rows, "--column", "Mail=email", "--dry-run")
    causes = ["--match", "no column Mail", "event_type is missing", "--date-format", "--timezone"]
    causes += ["status is not one of the sender's words", "Row 3: amount is not a number"]
    assert [cause for cause in causes if cause not in ran.err] == []


def test_a_wrong_expression_is_named(app, bring):
    ran = bring("grant", [award(1)], "--compute", "amount=multipy(amount, '100')", "--dry-run")
    assert ran.code == 2
    assert "unknown function multipy()" in ran.err


def test_a_field_of_a_json_row_can_be_computed(app, bring):
    bring("grant", [award(1, gift={"sum": "0.29"})], "--compute", "cents=multiply(gift.sum, '100')", "--yes")
    assert [message["payload"]["cents"] for message in app.events()] == [29]


def test_a_sources_filter_judges_the_rows_that_have_its_field(app, bring):
    rows = [f"e{at},deadline_updated,2025-11-02,1,A{at},{mode}" for at, mode in enumerate(["TRUE", "FALSE", ""])]
    ran = bring("live", ["id,type,created,sequence,award_id,livemode", *rows], "--dry-run", "--json")
    assert [line["finding"] for line in ran.json] == ["new", "ignored", "new"]


def test_a_total_is_skipped_and_the_report_says_so(app, bring):
    rows = ["id,type,created,award_id,amount", "e1,deadline_updated,2025-11-02,A,1599.88", "Total,,,,1599.88"]
    ran = bring("portal", rows, "--timezone", "UTC", "--yes")
    assert (ran.code, len(app.events())) == (0, 1)
    assert re.search(r"3 +skipped .* the total of the rows above", ran.out)


def test_a_european_export_with_a_title_and_its_own_column_names(app, bring):
    gift = {"id": 501, "amount": "25.0", "donation_date": "2026-06-03T07:30:12Z"}
    body = {"event_name": "donation.created", "created_at": "2026-06-03T07:30:13Z", "donation": gift}
    received(app, "donorbox", json.dumps(body).encode())
    rows = ["Donations, June 2026", "Donation no.;Amount;Donation date;Email"]
    rows += ["501;25,00;03/06/2026 09:30;donor@example.org", "502;1.250,00;04/06/2026 11:00;other@example.org"]
    options = """--match donation.id --set event_name=donation.created --column 'Donation no.=donation.id'
        --column Email=donation.donor.email --number donation.amount --occurred-at donation.donation_date
        --date-format dmy --timezone Europe/Paris --yes"""
    assert bring("donorbox", rows, *shlex.split(options)).code == 0
    (message,) = app.events()
    assert message["payload"]["donation"] == {
        "id": 502,
        "amount": "1250.0",
        "donation_date": "2026-06-04T09:00:00Z",
        "donor": {"email": "other@example.org"},
    }
