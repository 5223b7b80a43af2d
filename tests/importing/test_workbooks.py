"""A workbook is read by the values that it stores."""

import json
import subprocess
import sys
from datetime import date, datetime, time
from decimal import Decimal
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from grant_webhook.importing.workbook import MAX_INFLATED_BYTES
from tests.support import ROOT, award

HEADER = ["ID", "Type", "Created", "Sequence", "Award ID", "Amount"]
WHEN = datetime.fromisoformat("2026-04-03T14:30:28")


def gift(number, amount, *more, when=WHEN):
    return [f"e{number}", "award_status_changed", when, float(number), "A", amount, *more]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.xlsx"


@pytest.fixture
def save(path):
    def save(rows, formats=(), edits=(), other_sheet=None):
        """`edits` change its XML, to what other programs write."""
        book = Workbook()
        for row in rows:
            book.active.append(row)
        for cell, number_format in dict(formats).items():
            book.active[cell].number_format = number_format
        book.create_sheet("Other").append(other_sheet or [])
        book.save(path)
        parts = {name: ZipFile(path).read(name).decode() for name in ZipFile(path).namelist()}
        assert all(old in "".join(parts.values()) for old in dict(edits))
        with ZipFile(path, "w") as archive:
            for name, text in parts.items():
                for old, new in dict(edits).items():
                    text = text.replace(old, new)  # noqa: PLW2901
                archive.writestr(name, text)

    return save


@pytest.fixture
def bring(app, run, path):
    app.send(award(1, "B", amount=1000.5))
    app.events()
    return lambda *options: run("events", "import", "grant", path, "--yes", *options)


def payloads(app, field):
    return [message["payload"].get(field) for message in app.events()]


def test_stored_values_count_and_not_their_display(app, save, bring):
    rows = [["Awards"], [], [*HEADER, "Postcode"], gift(1, 1234.567, 2134), gift(2, 0.1 + 0.2), gift(3, 1.234)]
    formats = {"F4": "#,##0", "C4": "mm/dd/yy", "G4": "00000"}
    save([*rows, ["Total", None, None, None, None, 1236.101]], formats, {'ref="A1:G7"': 'ref="A1:A1"'})
    ran = bring("--decimal-mark", "comma")
    assert (ran.code, "3 new, 1 skipped." in ran.out) == (0, True)
    first, *others = (message["payload"] for message in app.events())
    expected = award(1, "A", id="e1", created="2026-04-03T14:30:28Z", amount=1234.567, postcode="02134")
    assert first == json.loads(expected, parse_float=Decimal)
    assert [str(payload["amount"]) for payload in others] == ["0.3", "1.234"]


def test_a_date_has_no_time_and_can_be_joined_to_one(app, save, bring):
    save([[*HEADER, "Time"], gift(1, 5, time(22, 34, 28), when=date(2026, 4, 3))])
    assert "has no time, and the column Time has one" in bring().out
    bring("--compute", "created=join(' ', [Created, Time])")
    assert payloads(app, "created") == ["2026-04-03T22:34:28Z"]


def test_a_formula_gives_its_stored_value(app, save, bring):
    edits = {"<f>2*5</f><v />": "<f>2*5</f><v>10</v>", '"><f>""</f><v />': '" t="str"><f>""</f><v></v>'}
    edits |= {"<f>5-5</f><v />": "<f>5-5</f><v>0</v>", 'fullCalcOnLoad="1"': ""}
    save([HEADER, gift(1, 7), gift(2, "=2*5"), gift(3, '=""'), gift(4, "=5-5")], edits=edits)
    assert bring().code == 0
    assert payloads(app, "amount") == [7, 10, None, 0]


@pytest.mark.parametrize(
    ("cell", "edits", "cause"),
    [
        ("=2*5", {}, "is a formula with no stored value"),
        ("=2*5", {"<v />": "<v>0</v>"}, "is a formula with no stored value"),
        ("#N/A", {}, "has the spreadsheet's error #N/A"),
        (1234567890123456789, {}, "was rounded by a spreadsheet"),
    ],
    ids=["formula", "a stand-in for its value", "error", "long number"],
)
def test_a_cell_without_a_true_value_makes_its_row_invalid(app, save, bring, cell, edits, cause):
    save([[*HEADER, "Note"], gift(1, 5, cell)], edits=edits)
    assert f"Row 2: Note {cause}" in bring().out
    assert app.events() == []


@pytest.mark.parametrize(("cells", "row"), [("G2:G3", 3), ("F1:G1", 1), ("F2:G2", 2)], ids=["down", "header", "across"])
def test_merged_cells_stop_an_import(app, save, bring, cells, row):
    merge = {"</sheetData><page": f'</sheetData><mergeCells><mergeCell ref="{cells}"/></mergeCells><page'}
    save([[*HEADER, "Fund"], gift(1, 5, "Youth"), gift(2, 6)], edits=merge)
    assert f"Row {row} has merged cells" in bring().err
    assert app.events() == []


def test_a_title_may_be_merged_over_the_columns(app, save, bring):
    merge = {"</sheetData><page": '</sheetData><mergeCells><mergeCell ref="A1:F1"/></mergeCells><page'}
    save([["June"], HEADER, gift(1, 5)], edits=merge)
    assert (bring().code, len(app.events())) == (0, 1)


def test_a_line_break_in_a_cell_is_one(app, save, bring):
    save([[*HEADER, "Note"], gift(1, 5, "one_x000D_\ntwo")])
    bring()
    assert [message["payload"]["note"] for message in app.events()] == ["one\ntwo"]


@pytest.mark.parametrize(
    "edits", [{'<color theme="1" />': '<color rgb="0"/>'}, {"<fill><patternFill /></fill>": "<fill/>"}]
)
def test_an_odd_colour_or_fill_makes_no_difference(app, save, bring, edits):
    save([HEADER, gift(1, 5)], edits=edits)
    bring()
    assert [message["occurred_at"] for message in app.events()] == ["2026-04-03T14:30:28Z"]


def test_another_format_is_refused_by_its_name(save, bring, path):
    ordinary = "schemas.openxmlformats.org/spreadsheetml/2006/main"
    save([HEADER, gift(1, 5)], edits={ordinary: "purl.oclc.org/ooxml/spreadsheetml/main"})
    assert "is a Strict Open XML workbook" in bring().err
    path.write_text("<html><table><tr><td>ID</td><td>Amount</td></tr></table></html>")
    assert "is HTML or XML" in bring().err


def test_of_several_sheets_one_must_be_named(app, save, bring):
    save([HEADER, gift(1, 5)], other_sheet=gift(2, 5))
    assert "--sheet. The workbook has: Sheet, Other." in bring().err
    bring("--sheet", "Sheet")
    assert payloads(app, "id") == ["e1"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda whole: whole[:-200], "is damaged"), (lambda _: b"\xd0\xcf\x11\xe0" + bytes(99), "is an .xls workbook")],
    ids=["cut short", "old"],
)
def test_a_file_that_is_no_sound_workbook_is_named(save, bring, path, spoil, cause):
    save([HEADER, gift(1, 5)])
    path.write_bytes(spoil(path.read_bytes()))
    assert cause in bring().err


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize("declared", [None, 1000], ids=["its size", "a wrong size"])
def test_a_workbook_past_the_limit_is_refused_under_a_cap_on_memory(path, declared):
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("[Content_Types].xml", "w") as part:
            for _ in range(6):
                part.write(b" " * MAX_INFLATED_BYTES)
        archive.infolist()[0].file_size = declared or archive.infolist()[0].file_size
    script = f"""
import pathlib, resource
resource.setrlimit(resource.RLIMIT_DATA, (200_000_000, 200_000_000))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
from grant_webhook.importing.workbook import sheet_rows
sheet_rows(pathlib.Path({str(path)!r}), None)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "inflates to over 50,000,000 bytes" in ran.stderr.splitlines()[-1]


def test_no_function_loads_or_bundles_the_library():
    functions = [file.stem for file in (ROOT / "src/grant_webhook/lambdas").glob("[a-z]*.py")]
    script = f"import sys; from grant_webhook.lambdas import {', '.join(functions)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "grant_webhook.pipeline.publish" in loaded
    assert {"openpyxl", "grant_webhook.importing.workbook"}.isdisjoint(loaded)
    bundled = (ROOT / "src/grant_webhook/deploy/functions.txt").read_text()
    assert "botocore" in bundled
    assert "openpyxl" not in bundled
