"""A file as a spreadsheet saves it gives the same events as a clean one, or a message that names the cause."""

import json
from datetime import UTC
from pathlib import Path

import pytest

from grant_webhook.gate.numerals import DecimalMark
from grant_webhook.gate.times import from_iso
from grant_webhook.importing import reading
from grant_webhook.importing.columns import ImportOptions
from grant_webhook.importing.mapping import InvalidRow, RowMapper
from grant_webhook.importing.reading import rows_of, table_of
from grant_webhook.operations.errors import Failure
from grant_webhook.rows.cells import DateOrder
from grant_webhook.rows.matching import fields_of
from tests.model.blueprint import built_catalog
from tests.support import award

HEADER = "id,type,created,sequence,award_id,amount,donor\n"
CLEAN = HEADER + 'e1,award_status_changed,2026-04-03T14:30:00Z,1,A-1,1250.50,"Roe, Renée"\n'
PAYLOAD = (
    '{"id":"e1","type":"award_status_changed","created":"2026-04-03T14:30:00Z","sequence":1,"award_id":"A-1",'
    '"amount":1250.50,"donor":"Roe, Renée"}'
)
SIGNED = fields_of(award(amount=10.5, paid=True, reference="007"))


@pytest.fixture
def read(tmp_path):
    """Each row's payload, or the reason that it is invalid."""

    def read(content, examples=(SIGNED,), **given):
        path, options = Path(tmp_path / "export"), ImportOptions(**given)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        mapper = RowMapper(built_catalog().get("grant"), options, examples, (), from_iso("2027-01-03T10:00:00Z"), UTC)
        rows, results = rows_of(path, options, mapper.columns), []
        if mapper.columns.mistakes:
            raise Failure(*mapper.columns.mistakes)
        mapper.values.survey(table_of(rows))
        for row in rows:
            try:
                results.append(row.skipped or mapper.map(row).event.payload.decode())
            except InvalidRow as invalid:
                results.append(f"row {row.number}: {'; '.join(map(str, invalid.args))}")
        return results

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Awards to date,,,\n\n" + CLEAN + ",,,,,,\n\n" + HEADER,
        CLEAN.replace(HEADER, "ID, Type ,CREATED,Sequence,Award ID,Amount,DONOR\n"),
        "sep=;\n" + HEADER.replace(",", ";") + "e1;award_status_changed;2026-04-03 14:30;1;A-1;1.250,50;Roe, Renée",
        HEADER.replace(",", "\t") + "e1\taward_status_changed\t3 Apr 2026 2:30 PM\t1\tA-1\t$1,250.50\tRoe, Renée\n",
        CLEAN.replace("2026-04-03T14:30:00Z", '"April 3, 2026 10:30:00 -04:00"'),
        PAYLOAD + "\n\n",
        "\ufeff[\r\n" + PAYLOAD + "\r\n]\r\n",
    ],
)
def test_every_way_to_save_a_file_gives_the_same_event(read, content):
    assert read(content) == [PAYLOAD]


def test_json_objects_may_be_spread_over_lines(read):
    pretty = json.dumps(json.loads(award()), indent=2)
    assert read(f"{pretty}\n{pretty}\n") == [pretty, pretty]


def test_a_row_or_a_file_past_its_limit_is_refused(read, monkeypatch):
    short, long = award(1).decode(), award(2, note="x" * reading.MAX_ROW_CHARACTERS).decode()
    assert read(f"[{short}, {long}]") == [short, "row 2: it is longer than a row may be: 1,000,000 characters"]
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 100)
    with pytest.raises(Failure, match="over 100 bytes"):
        read(CLEAN)


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_another_encoding_must_be_stated(read, encoding):
    with pytest.raises(Failure, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == [PAYLOAD]


def test_a_date_with_slashes_needs_its_order_stated(read):
    content = CLEAN.replace("2026-04-03T14:30:00Z", "03/04/2026 14:30")
    assert "row 2: created '03/04/2026 14:30' could have the day or the month first" in read(content)[0]
    assert read(content, date_order=DateOrder.DMY) == [PAYLOAD]
    assert "2026-03-04T14:30:00Z" in read(content, date_order=DateOrder.MDY)[0]


def test_a_date_that_is_the_same_in_either_order_needs_none_stated(read):
    assert read(CLEAN.replace("2026-04-03T14:30:00Z", "04/04/2026 14:30")) == [PAYLOAD.replace("04-03", "04-04")]


def test_a_time_with_no_offset_is_in_the_stated_zone(read):
    assert read(CLEAN.replace("14:30:00Z", "10:30:00"), timezone="America/New_York") == [PAYLOAD]


def test_an_amount_that_could_be_thousands_needs_its_mark_stated(read):
    content = CLEAN.replace("1250.50", '"1,250"')
    assert "--decimal-mark" in read(content)[0]
    assert '"amount":1250,' in read(content, decimal_mark=DecimalMark.POINT)[0]
    assert '"amount":1.250,' in read(content, decimal_mark=DecimalMark.COMMA)[0]


@pytest.mark.parametrize("cell", ["-7.25", "(7.25)", "7.25-", "-$7.25", "\u2212\uff17.25"])
def test_a_refund_is_negative_however_it_is_written(read, cell):
    assert '"amount":-7.25,' in read(CLEAN.replace("1250.50", cell))[0]


def test_a_cell_has_the_type_that_the_sender_gives_its_field(read):
    content = CLEAN.replace("amount,donor", "paid,reference").replace('1250.50,"Roe, Renée"', "TRUE,0042")
    assert read(content)[0].endswith('"paid":true,"reference":"0042"}')
    assert '"amount":"1250.50"' in read(CLEAN, examples=())[0]
    assert read(CLEAN, examples=(), numbers=("amount",)) == [PAYLOAD]


def test_columns_are_mapped_to_fields_at_any_depth(read):
    content = "Ref,When,No.,Award,Email,tags.0,tags.1\ne1,2026-04-03,1,A-1,a@example.org,x,y\n"
    columns = {"Ref": "id", "when": "created", "No.": "seq", "Award": "award_id", "Email": "donor.email"}
    (payload,) = read(content, columns=columns, constants={"type": "deadline_updated"})
    assert json.loads(payload) == {
        "id": "e1",
        "created": "2026-04-03",
        "seq": 1,
        "award_id": "A-1",
        "donor": {"email": "a@example.org"},
        "tags": ["x", "y"],
        "type": "deadline_updated",
    }


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (CLEAN.replace("e1", "1.23457E+11"), "row 2: id '1.23457E+11' was rounded"),
        (CLEAN.replace("2026-04-03T14:30:00Z", "46115"), "row 2: created '46115' is a spreadsheet's day number"),
        (CLEAN.replace('"', ""), "row 2: it has 8 cells, and the header has 7"),
        (CLEAN.partition("50.50")[0], "row 2: it has 6 cells"),
        (CLEAN.replace("1250.50", "#DIV/0!"), "row 2: amount '#DIV/0!' is not a number"),
        (CLEAN.replace("A-1", ""), "row 2: resource_id is missing"),
        (PAYLOAD + "\n\n{broken\n", "row 3: the body is not UTF-8 JSON"),
        (f"[{PAYLOAD}, 7]", "row 2: it is not a JSON object"),
    ],
)
def test_an_invalid_row_is_named_with_its_reason(read, content, reason):
    assert read(content)[-1].startswith(reason)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"[{PAYLOAD},", "Row 2 is not JSON, or is cut short"),
        (f"[{PAYLOAD}][{PAYLOAD}]", "goes on after the end"),
        ("[" * 5000, "Row 1 is not JSON"),
        ("Name,Sum\nRoe,5\n", "no row of it names a field"),
        (CLEAN.replace("donor", "amount"), "Two columns are named amount"),
        (CLEAN.replace("donor", "Amount"), "Two columns would both be the field amount"),
        (CLEAN.replace('Renée"', "Renée") + "e2\n", "Row 2 is not CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(Failure, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("cell", "written"),
    [("1.250,00", "1250.00"), ("(15,00)", "-15.00"), ("1 000,50 €", "1000.50"), ("25", "25.00"), ("0,125", "0.125")],
)
def test_an_amount_is_a_decimal_string_if_the_senders_are(read, cell, written):
    examples = [fields_of(award(amount=amount)) for amount in ("25.00", "30")]
    assert f'"amount":"{written}"' in read(CLEAN.replace("1250.50", f'"{cell}"'), examples)[0]


def test_an_unclear_decimal_string_is_refused_by_name(read):
    (reason,) = read(CLEAN.replace("1250.50", "1.250"), [fields_of(award(amount="25.00"))])
    assert reason.startswith("row 2: amount '1.250' could be thousands")


def test_a_date_with_no_time_keeps_its_day_in_unix_seconds(read):
    content = CLEAN.replace("2026-04-03T14:30:00Z", "2025-07-01")
    assert '"created":1751328000,' in read(content, [fields_of(award(created=1))], timezone="Europe/Paris")[0]


def test_a_file_that_shows_its_date_order_or_its_decimal_mark_needs_no_option(read):
    unclear = CLEAN.replace("2026-04-03T14:30:00Z", "04/03/2026 14:30").replace("1250.50", '"1,250"')
    row = unclear.removeprefix(HEADER)
    shows_both = row.replace("04/03", "12/29").replace('"1,250"', "25.50")
    assert read(unclear + shows_both)[0] == PAYLOAD.replace("1250.50", "1250")
    contradiction = row.replace("04/03", "29/12").replace("1,250", "25,50")
    assert "--date-format dmy or mdy; amount '1,250' could be" in read(unclear + shows_both + contradiction)[0]


GIFTS = "donor,id,type,created,sequence,award_id,amount\n" + "".join(
    f"Roe,{number},deadline_updated,2026-04-03,{number},A,{number}0.50\n" for number in (1, 2)
)


@pytest.mark.parametrize(
    "rows",
    [
        ["Total,,,,,,31.00"],
        ['Gesamt (2 Spenden),,,,,,"$31"'],
        [",,,,,,31"],
        ["Generated on 3 April 2026 by the portal"],
        ["Subtotal,,,,,,31", "Total,,,,,,31", "Confidential,,,,,,"],
    ],
)
def test_a_total_or_a_footer_is_skipped(read, rows):
    skipped = read(GIFTS + "\n".join(rows))[2:]
    assert [text.startswith(("it is the total", "it is only a note")) for text in skipped] == [True] * len(rows)


@pytest.mark.parametrize(
    "row",
    [
        "Total,,,,,,32",
        "Roe,3,,,,,31",
        ",e3,,,,,31",
        ",,,3 April 2026,,,31",
        "donor@example.org,,,,,,31",
        "Roe,,deadline_updated,,,,31",
        "Roe,,,,,,0",
        "Jane Roe;3;deadline_updated;2026-04-03;3;A;30.50",
    ],
)
def test_a_row_that_could_be_a_gift_is_never_skipped(read, row):
    assert read(GIFTS + row)[2].startswith("row 4: ")


def test_a_second_gift_of_the_same_amount_is_not_the_total_of_the_first(read):
    assert read("\n".join([*GIFTS.splitlines()[:2], "Doe,,,,,,10.50"]))[1].startswith("row 3: ")


def test_a_total_may_add_up_every_column_of_numbers(read):
    assert read(CLEAN + "Total,,,1,,1250.50,") == [PAYLOAD, "it is the total of the rows above"]


def test_an_id_that_is_guarded_against_a_spreadsheet_is_that_id(app, bring):
    app.send(award(1, id="00123", created="2026-06-03T09:30:00Z"))
    app.events()
    row = '"=""00123""",award_status_changed,2026-06-03T09:30:00Z,1,="AWD-7781"'
    assert "1 already held." in bring("grant", ["id,type,created,sequence,award_id", row], "--yes").out


def test_short_lines_after_the_total_are_skipped(app, bring):
    gifts = [f"e{number},award_status_changed,2026-06-03T09:30:00Z,{number},A,25.00" for number in (1, 2)]
    rows = ["id,type,created,sequence,award_id,amount", *gifts, "Total,,,,,50.00", "Check Fee,0.00", "Net Payout,50.00"]
    ran = bring("grant", rows, "--yes")
    assert (ran.code, "2 new, 3 skipped." in ran.out) == (0, True)
