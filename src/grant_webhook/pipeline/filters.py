"""Tells one state of a source's filters from another, so that filters which let nothing through can be noticed."""

from grant_webhook.events.event import digest
from grant_webhook.gate.source import QUEUE, Source
from grant_webhook.sources.catalog import Catalog


def filters_digest(catalog: Catalog, source: Source) -> str:
    """Of all that decides whether an event of this source goes anywhere."""
    destinations = (catalog.destinations[name] for name in source.to if name != QUEUE)
    filters = source.event.accept, source.event.when, source.to, [(one.types, one.when) for one in destinations]
    return digest(repr(filters))[:8]
