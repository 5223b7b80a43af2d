"""Keeps a column from landing unasked on a number of the sender's, which may be in cents where the file has dollars."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from grant_webhook.connecting.captured import sample
from grant_webhook.gate.formats.document import parse
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import EPOCH
from grant_webhook.importing.columns import Columns, fields_read, in_expression
from grant_webhook.rows.cells import DECIMAL
from grant_webhook.rows.matching import Fields, fields_of


def questions_about_units(source: Source, examples: Sequence[Fields], columns: Columns) -> Iterator[str]:
    """One for each column whose units neither the options, its name, nor the source's `money` rules settle."""
    with suppress(Refusal):  # Before any signed event has come, the preset's sample shows the sender's fields.
        if not examples and (request := sample(source, EPOCH)):
            examples = [fields_of(parse(source.body, request.body).text)]
    money = source.money
    amounts = {_last_step(field) for field in fields_read(*money.amount, *money.refunded)} if money.types else set()
    for field, column in columns.of_field.items():
        is_a_number = any(DECIMAL.fullmatch(str(example.get(field))) for example in examples)
        if not is_a_number or columns.identifies(column) or columns.stated_field(column):
            continue
        # The rules say whether an amount is in major units. A column with the sender's very name is the sender's.
        if money.unit if _last_step(field) in amounts else column != field:
            yield (
                f"The column {column} would be the sender's {field}, which may be in other units, such as cents. If "
                f"the units are the same, pass --column '{column}={field}'. If not, convert it with --compute "
                f"\"{field}=multiply({in_expression(column)}, 'FACTOR')\", or import the file as a statement."
            )


def _last_step(field: str) -> str:
    return field.rpartition(".")[2]
