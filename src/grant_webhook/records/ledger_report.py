"""The ledger in an export: its entries, its caveats, the rules that were used, and its part of the auditor's page."""

import json
from datetime import tzinfo

from grant_webhook.gate.source import Source
from grant_webhook.ledger.totals import Ledger, Summary, Total
from grant_webhook.records.export_folder import ExportFolder, field_cell, spreadsheet_cell
from grant_webhook.words import harmless

ENTRIES, CAVEATS, RULES = "ledger.csv", "caveats.csv", "money-rules.json"
_COLUMNS = ("source", "id", "date", "currency", "amount", "refunded", "net", "event_id")

_PAGE_TEXT = f"""\
TOTALS

{{totals}}
{ENTRIES} has a row for each payment, and for each refund or dispute that its sender reports apart. Each total is the
sum of the column "net" for one source, month and currency. Do not add across sources: a gift that is made through a
platform can be reported by the payment service too. Dates are in {{zone}}.

A period has the entries that are dated in it, each as it stands today. So a later refund can change a period that has
closed. Amounts are before fees, and are not the bank's deposits. {RULES} has the rules that read them.

WHAT COULD CHANGE THE TOTALS

{{caveats}}"""


def write_ledger(folder: ExportFolder, ledger: Ledger, columns: list[str], zone: tzinfo) -> None:
    """`columns` names the fields that the ledger was asked for."""
    with folder.sheet(ENTRIES, [*_COLUMNS, *columns]) as write:
        for source, entry, event_id, fields, *_ in ledger.lines():
            amounts = (f"{amount:f}" for amount in (entry.amount, entry.refunded, entry.net))
            names = spreadsheet_cell(source), spreadsheet_cell(entry.id)
            write([*names, entry.date, entry.currency, *amounts, spreadsheet_cell(event_id), *map(field_cell, fields)])
    with folder.sheet(CAVEATS, ["why", "source", "event_id", "detail"]) as write:
        for caveat in ledger.caveats():
            write(map(spreadsheet_cell, caveat))
    rules = {"time_zone": str(zone), "sources": {name: _rules(source) for name, source in ledger.sources.items()}}
    folder.write(RULES, json.dumps(rules, indent=2, ensure_ascii=False).encode())


def totals_page(summary: Summary, zone: tzinfo) -> str:
    rows = [[name.upper() for name in Total._fields], *(list(total.written().values()) for total in summary.totals)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<<<>>>>"  # Numbers are aligned on the right.
    lines = ("  ".join(map("{:{}{}}".format, row, sides, widths)) for row in rows)
    totals = "".join(f"    {line}\n" for line in lines) if summary.totals else "    No entry is in this selection.\n"
    caveats = "".join(f"{harmless(line)}\n" for line in summary.caveat_lines(CAVEATS))
    return _PAGE_TEXT.format(totals=totals, zone=zone, caveats=caveats or "Nothing is known that could.\n")


def _rules(source: Source) -> dict[str, object]:
    """Not all of sources.toml, since a destination's URL can be a credential."""
    event = {name: getattr(source.event, name) for name in ("occurred_at", "timezone", "rename")}
    return {"money": {name: rule for name, rule in source.money._asdict().items() if rule}, "event": event}
