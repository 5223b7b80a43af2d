"""`events import`, where the file is a statement."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import file_digest
from pathlib import Path

from typer import Exit

from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.import_report import as_preview, refuse, show_columns, show_faults, show_lines
from grant_webhook.cli.options import Consent
from grant_webhook.cli.terminal import listing, say, table, with_progress
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import duration_seconds
from grant_webhook.importing.columns import ImportOptions
from grant_webhook.importing.comparison import Agreement, Compared, Comparison
from grant_webhook.importing.mending import Mending
from grant_webhook.importing.statement import Statement
from grant_webhook.lookup.selection import typed_time
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.words import plural

_NEED_A_LOOK = (Agreement.INVALID, Agreement.DIFFERS, Agreement.MISSING, Agreement.NOT_IN_FILE, Agreement.CHANGED_SINCE)


def import_statement(
    deployment: Deployment,
    source: Source,
    file: Path,
    options: ImportOptions,
    made_at: str | None,
    consent: Consent,
    as_json: bool,
) -> None:
    as_of = _as_of(deployment, made_at, is_needed=options.no_send)
    statement = Statement(deployment, source, file, options)
    statement.read(with_progress)
    comparison = Comparison(deployment, source, statement, as_of)
    comparison.run(with_progress)
    refuse([*statement.refusals, *comparison.refusals], statement.faults)
    mending = None
    if as_of:
        with file.open("rb") as content:
            file_sha256 = file_digest(content, "sha256").hexdigest()
        receiver = source._replace(to=()) if options.no_send else source
        mending = Mending(deployment.stack, receiver, comparison.mends, as_of, file_sha256)
    if as_json:
        listing(comparison.report, Compared._fields, as_json)
    else:
        with as_preview(consent.yes or consent.dry_run or not mending):
            show_lines(comparison.report, (*_NEED_A_LOOK, Agreement.SKIPPED), Agreement, is_whole=consent.dry_run)
            show_faults(statement.faults)
            _show_totals(comparison)
            if consent.dry_run:
                show_columns(
                    statement.columns,
                    mending.first_message() if mending else None,
                    only=("money.", "resource_id", "sequence"),
                )
        if mending:
            carry_out(deployment, mending.plan(), consent)
    if comparison.mends and not mending:
        say("To mend the ledger, add --as-of with the time at which the file was made.", aside=True)
    if invalid := comparison.counts[Agreement.INVALID]:
        say(f"Left out as invalid: {plural(invalid, 'row')}.", aside=True)
    raise Exit(1 if invalid or (comparison.mends and not mending) else 0)


def _as_of(deployment: Deployment, text: str | None, *, is_needed: bool) -> datetime | None:
    if text is None and is_needed:
        raise WrongCall("To load a statement, pass --as-of with the time at which the file was made.")
    if text and duration_seconds(text) is not None:
        raise WrongCall("--as-of takes the date or the time at which the file was made, and not an age.")
    as_of = typed_time(text, deployment.zone)
    if as_of and as_of > deployment.stack.now():
        raise WrongCall(f"--as-of is in the future. With no offset, it is a time in {deployment.zone}.")
    return as_of


def _show_totals(comparison: Comparison) -> None:
    say()
    table(_totals(comparison), ("currency", "file", "ledger", "difference"), "The file has no entry.")
    for currency, net in sorted(comparison.other_kinds.items()):
        if net:
            say(f"The ledger also has {net:,f} {currency} in disputes and refunds that such a file does not list.")


def _totals(comparison: Comparison) -> Iterable[dict[str, str]]:
    for currency in sorted({*comparison.file_totals, *comparison.ledger_totals}):
        file, ledger = comparison.file_totals[currency], comparison.ledger_totals[currency]
        yield {
            "currency": currency,
            "file": f"{file:,f}",
            "ledger": f"{ledger:,f}",
            "difference": f"{file - ledger:,f}",
        }
