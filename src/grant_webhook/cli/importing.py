"""The `events import` command."""

import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent, Late, Texts
from grant_webhook.cli.terminal import listing, say, table, with_progress
from grant_webhook.gate.numerals import DecimalMark
from grant_webhook.importing.admit import plan_import
from grant_webhook.importing.cells import DateOrder
from grant_webhook.importing.columns import ImportOptions, PlaceInDay
from grant_webhook.importing.reconcile import Line, Reconciliation, RowStatus
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.words import plural

_LINES_SHOWN = 50
_NEED_A_LOOK = (RowStatus.INVALID, RowStatus.DIFFERS)


def import_(
    source: str,
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="CSV, .xlsx, a JSON array or JSON Lines.")],
    consent: Consent,
    where: DeploymentOptions,
    *,
    no_send: Annotated[bool, Option("--no-send", help="Load history that the application already has.")] = False,
    match: Annotated[Texts, Option(metavar="FIELD", help="With no event ids: what tells events apart.")] = None,
    column: Annotated[Texts, Option(metavar="COLUMN=FIELD", help="Take a column as that field.")] = None,
    constants: Annotated[Texts, Option("--set", metavar="FIELD=VALUE", help="Give every row this value.")] = None,
    compute: Annotated[Texts, Option(metavar="FIELD=EXPRESSION", help="Work a field out from a row's cells.")] = None,
    occurred_at: Annotated[str | None, Option(metavar="FIELD", help="The field that says when it occurred.")] = None,
    number: Annotated[Texts, Option(metavar="FIELD", help="A field that is a number, and not text.")] = None,
    date_format: Annotated[DateOrder | None, Option(help="How to read 03/04/2026.")] = None,
    decimal_mark: Annotated[DecimalMark | None, Option(help="How to read 1,250.")] = None,
    timezone: Annotated[str | None, Option(help="Of times with no offset, such as America/New_York.")] = None,
    same_day: Annotated[PlaceInDay | None, Option(help="Where a row with only a date stands in its day.")] = None,
    encoding: Annotated[str, Option(help="Such as windows-1252.")] = "utf-8",
    sheet: Annotated[str | None, Option(help="Of a workbook that has several.")] = None,
    late: Late = False,
    as_json: AsJson = False,
) -> None:
    """Compare a funder's export with what we hold, and admit the events that are missing.

    Begin with --dry-run alone: it reports on every row, and names any other option that the file needs. Exits with 1
    if a row is invalid or differs. The options that name a field may be repeated.
    """
    if as_json and not consent.dry_run:
        raise BadParameter("--json prints the report, so it goes with --dry-run.")
    if not file.is_file():
        raise BadParameter("the file is read more than once, so it cannot be a pipe.")
    options = ImportOptions(
        columns=_pairs("--column", column, from_right=True),
        constants=_pairs("--set", constants),
        computed=_pairs("--compute", compute),
        match=tuple(match or ()),
        occurred_at=occurred_at,
        numbers=tuple(number or ()),
        date_order=date_format,
        decimal_mark=decimal_mark,
        timezone=timezone,
        encoding=encoding,
        sheet=sheet,
        same_day=same_day,
        late=late,
        no_send=no_send,
    )
    deployment = where.connect(source)
    reconciliation = Reconciliation(deployment, source, file, options)
    reconciliation.read_file(with_progress)
    reconciliation.compare(with_progress)
    if refusals := reconciliation.refusals():
        _show_faults(reconciliation, aside=True)
        for refusal in (*refusals, "Nothing was imported."):
            say(str(refusal), aside=True)
        raise Exit(refusals[0].exit_code)
    if as_json:
        listing(reconciliation.lines(), Line._fields, as_json)
    else:
        with redirect_stdout(sys.stdout if consent.yes or consent.dry_run else sys.stderr):
            _show(reconciliation.lines(), is_whole=consent.dry_run)
            _show_faults(reconciliation, aside=False)
        previewed = len(reconciliation.effects)
        carry_out(deployment, plan_import(reconciliation), consent)
        if left_out := previewed - len(reconciliation.effects):
            say(f"Left out {plural(left_out, 'row')}, for events that came after the preview: see --dry-run.")
    if count := sum(line.finding in _NEED_A_LOOK for line in reconciliation.report.values()):
        say(f"Left out as invalid or differing: {plural(count, 'row')}.", aside=True)
        raise Exit(1)


def _show(lines: list[Line], *, is_whole: bool) -> None:
    """A short preview has the rows that need a look first."""
    kinds, tally = (*_NEED_A_LOOK, RowStatus.SKIPPED, RowStatus.NEW), Counter(line.finding for line in lines)
    wanted = lines if is_whole else [line for kind in kinds for line in lines if line.finding is kind]
    if wanted:
        table(wanted if is_whole else wanted[:_LINES_SHOWN], Line._fields)
    if not is_whole and len(wanted) > _LINES_SHOWN:
        say("... and more. --dry-run lists them all.")
    say(", ".join(f"{tally[finding]:,} {finding}" for finding in RowStatus if tally[finding]) + ".")
    if tally[RowStatus.NEW] and tally[RowStatus.NOT_IN_FILE] and not tally[RowStatus.STORED]:
        say("We hold events for those days, and no row agrees with any: check how rows match.")


def _show_faults(reconciliation: Reconciliation, *, aside: bool) -> None:
    for fault, numbers in reconciliation.faults.items():
        more = f" and {len(numbers) - 1:,} more" if numbers[1:] else ""
        say(f"Row {numbers[0]}{more}: {fault}", aside=aside)


def _pairs(option: str, texts: Texts, *, from_right: bool = False) -> dict[str, str]:
    """A column's name, or a value, may itself hold an equals sign."""
    split = [tuple(map(str.strip, text.rpartition("=") if from_right else text.partition("="))) for text in texts or ()]
    if not all(map(all, split)):
        raise BadParameter(f"{option} takes two parts, with = between them.")
    return {left: right for left, _, right in split}
