"""The `events import` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.import_report import as_preview, refuse, show_columns, show_faults, show_lines
from grant_webhook.cli.options import AsJson, Consent, Late, Texts
from grant_webhook.cli.statement import import_statement
from grant_webhook.cli.terminal import listing, say, with_progress
from grant_webhook.gate.numerals import DecimalMark
from grant_webhook.importing.admit import plan_import
from grant_webhook.importing.columns import ImportOptions, PlaceInDay
from grant_webhook.importing.reconcile import Line, Reconciliation, RowStatus
from grant_webhook.importing.statement import is_statement
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import WrongCall
from grant_webhook.rows.cells import DateOrder
from grant_webhook.words import plural

_NEED_A_LOOK = (RowStatus.INVALID, RowStatus.DIFFERS)


def import_(
    source: str,
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="CSV, .xlsx, a JSON array or JSON Lines.")],
    consent: Consent,
    where: DeploymentOptions,
    *,
    as_of: Annotated[
        str | None, Option(metavar="TIME", help="When the statement was made. Without it, the ledger is only compared.")
    ] = None,
    no_send: Annotated[bool, Option("--no-send", help="Load history that the application already has.")] = False,
    match: Annotated[
        Texts, Option(metavar="FIELD", help="For a file with no event ids: a field that tells one event from another.")
    ] = None,
    column: Annotated[Texts, Option(metavar="COLUMN=FIELD", help="Take a column as that field.")] = None,
    constants: Annotated[Texts, Option("--set", metavar="FIELD=VALUE", help="Give every row this value.")] = None,
    compute: Annotated[Texts, Option(metavar="FIELD=EXPRESSION", help="Work a field out from a row's cells.")] = None,
    occurred_at: Annotated[str | None, Option(metavar="FIELD", help="The field that says when it occurred.")] = None,
    number: Annotated[Texts, Option(metavar="FIELD", help="A field that is a number, and not text.")] = None,
    date_format: Annotated[DateOrder | None, Option(help="How to read 03/04/2026.")] = None,
    decimal_mark: Annotated[DecimalMark | None, Option(help="How to read 1,250.")] = None,
    timezone: Annotated[
        str | None, Option(help="The zone of times that have no offset, such as America/New_York.")
    ] = None,
    same_day: Annotated[
        PlaceInDay | None, Option(help="Whether a row with only a date comes before or after that day's events.")
    ] = None,
    encoding: Annotated[str, Option(help="The file's encoding, such as windows-1252.")] = "utf-8",
    sheet: Annotated[str | None, Option(help="The sheet to read, if the workbook has several.")] = None,
    late: Late = False,
    as_json: AsJson = False,
) -> None:
    """Compare a sender's statement with the ledger, or its export of events with ours, and admit what is missing.

    Stripe's export of payments needs no option. For another statement, say which columns give money.id, money.date,
    money.currency and money.amount. A statement mends the ledger only with --as-of.

    Begin with --dry-run: it reports on every row, and names any other option that the file needs. Exits with 1 if a
    row is invalid, or differs and is not mended. The options that name a field may be repeated.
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
    if is_statement(deployment.source(source), file, options):
        import_statement(deployment, deployment.source(source), file, options, as_of, consent, as_json)
    if as_of:
        raise WrongCall(
            f"--as-of is for a statement, and this file does not have the columns of one from {source}. Is that the "
            "right source? If so, say which columns give the entries, as in --column 'ID=money.id'."
        )
    _import_events(Reconciliation(deployment, source, file, options), deployment, consent, as_json)


def _import_events(reconciliation: Reconciliation, deployment: Deployment, consent: Consent, as_json: bool) -> None:
    reconciliation.read_file(with_progress)
    reconciliation.compare(with_progress)
    refuse(reconciliation.refusals(), reconciliation.faults)
    if as_json:
        listing(reconciliation.lines(), Line._fields, as_json)
    else:
        with as_preview(consent.yes or consent.dry_run):
            _show(reconciliation, is_whole=consent.dry_run)
        previewed = len(reconciliation.effects)
        carry_out(deployment, plan_import(reconciliation), consent)
        if left_out := previewed - len(reconciliation.effects):
            say(f"Left out {plural(left_out, 'row')}, for events that came after the preview: see --dry-run.")
    if count := sum(line.finding in _NEED_A_LOOK for line in reconciliation.report.values()):
        say(f"Left out as invalid or differing: {plural(count, 'row')}.", aside=True)
        raise Exit(1)


def _show(reconciliation: Reconciliation, *, is_whole: bool) -> None:
    lines = reconciliation.lines()
    show_lines(lines, (*_NEED_A_LOOK, RowStatus.SKIPPED, RowStatus.NEW), RowStatus, is_whole=is_whole)
    findings = {line.finding for line in lines}
    if {RowStatus.NEW, RowStatus.NOT_IN_FILE} <= findings and RowStatus.STORED not in findings:
        say("We hold events for those days, and no row agrees with any: check how rows match.")
    show_faults(reconciliation.faults)
    if is_whole:
        show_columns(reconciliation.columns, reconciliation.first_message())


def _pairs(option: str, texts: Texts, *, from_right: bool = False) -> dict[str, str]:
    """A column's name, or a value, may itself hold an equals sign."""
    split = [tuple(map(str.strip, text.rpartition("=") if from_right else text.partition("="))) for text in texts or ()]
    if not all(map(all, split)):
        raise BadParameter(f"{option} takes two parts, with = between them.")
    return {left: right for left, _, right in split}
