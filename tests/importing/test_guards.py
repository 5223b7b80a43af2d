"""Options and rows that an import must refuse."""

from datetime import UTC, datetime, timedelta

import pytest

HEADING = "id,type,created,sequence,award_id"
ROW = "one,award_status_changed,{created},1,AWD-1"
PAST = ROW.format(created="2026-06-01T08:00:00Z")
SOON = ROW.format(created=(datetime.now(UTC) + timedelta(days=1)).isoformat())


@pytest.mark.parametrize(
    ("lines", "options", "told"),
    [
        ([HEADING, PAST], ("--timezone", "America/New_Yrok"), "America/New_Yrok is not a time zone"),
        ([HEADING, SOON], (), "it is dated in the future"),
        ([f"{HEADING},donor,donor.name", f"{PAST},Zoe,Roe"], (), "lies inside another column's field"),
    ],
)
def test_it_says_why_and_stores_nothing(app, bring, lines, options, told):
    ran = bring("grant", lines, *options, "--yes")
    assert (ran.code > 0, told in ran.out + ran.err, app.items()) == (True, True, []), ran
