"""Keeps the one rule for a CRM that only overwrites: nothing is posted to a record that may have a higher version."""

from grant_webhook.aws.deliveries import RecordMark
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.shaping import Unshapable
from grant_webhook.events.event import EventMetadata, digest


class Outranked(Exception):
    """The record may have taken a higher version, so the message must not be posted."""


class Claim:
    """Making one raises the record's mark to the event's version. That goes first, since a timeout can hide a write.

    Raises Outranked, or Unshapable if the record is another resource's.
    """

    def __init__(self, stack: Stack, destination: str, record: str, event: EventMetadata) -> None:
        self._deliveries, self._key = stack.deliveries, f"{destination}#{digest(record)}"
        resource, first_id = digest(event.source, event.resource_id or ""), digest(event.source, event.first_id)
        self._own = own = RecordMark(event.version or "", resource, first_id)
        while True:  # Each lost race is another post's win, so this ends.
            self._before = before = self._deliveries.record_mark(self._key)
            # An amendment can move an event to another resource, and still outranks it.
            if before and own.resource != before.resource and own.first_id != before.first_id:
                raise Unshapable(
                    f"destinations.{destination}.record gave a record that another resource's events have written. "
                    "Versions compare only within a resource, so a record cannot span two"
                )
            if before and before.version > own.version:
                raise Outranked
            if own == before or self._deliveries.replace_record_mark(self._key, before, own):
                return

    def withdraw(self) -> None:
        """For a post that was plainly refused. It must not block an older event that the CRM would take."""
        if self._own != self._before:
            self._deliveries.replace_record_mark(self._key, self._own, self._before)
