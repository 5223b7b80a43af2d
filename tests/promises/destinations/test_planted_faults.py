"""Proof that the simulation notices a fault in delivery. Each is planted at a store, the HTTP call or the log."""

from collections import defaultdict
from datetime import timedelta
from itertools import count

import pytest

from grant_webhook.aws import deliveries
from grant_webhook.aws.deliveries import Deliveries, Delivery, Ending, Progress
from grant_webhook.events import audit
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.message import Message
from tests.model.destinations import Application
from tests.promises.simulation import play


def any_answer_counts_as_success(plant):
    post = Application.post
    plant(Application, "post", lambda *arguments: post(*arguments)._replace(status=200))


def giving_up_is_not_recorded(plant):
    end = Deliveries.end
    plant(Deliveries, "end", lambda self, one, progress: end(self, one, progress._replace(ending=Ending.DELIVERED)))


def retries_end_after_an_hour(plant):
    plant(deliveries, "RETRY_PERIOD", timedelta(hours=1))


def each_event_has_a_group_of_its_own(plant):
    plant(Delivery, "group", property(lambda self: f"{self.destination}/{self.id}"))


def progress_is_forgotten(plant):
    plant(Deliveries, "progress", lambda *_: defaultdict(Progress))


def the_body_changes_on_a_retry(plant):
    to_json, numbers = Message.to_json, count()
    plant(Message, "to_json", lambda *arguments: to_json(*arguments) + b" " * (next(numbers) % 2))


def attempts_are_not_logged(plant):
    record = audit.record
    plant(audit, "record", lambda *about, **fields: "attempt" in fields or record(*about, **fields))


def a_skip_is_only_written_down(plant):
    progress, owed_among = Deliveries.progress, Deliveries.owed_among

    def unskipped(read):
        return lambda *arguments: defaultdict(
            Progress,
            {
                key: one._replace(ending=None) if one.ending is Ending.SKIPPED else one
                for key, one in read(*arguments).items()
            },
        )

    plant(Deliveries, "progress", unskipped(progress))
    plant(Deliveries, "owed_among", unskipped(owed_among))


def no_resend_is_flagged(plant):
    plant(StoredEvent, "is_replay", False)


@pytest.mark.parametrize(
    ("fault", "breach"),
    [
        (any_answer_counts_as_success, "undelivered"),
        (giving_up_is_not_recorded, "undelivered"),
        (retries_end_after_an_hour, "given up early"),
        (each_event_has_a_group_of_its_own, "out of order"),
        (progress_is_forgotten, "posted again"),
        (the_body_changes_on_a_retry, "altered"),
        (attempts_are_not_logged, "off the record"),
        (a_skip_is_only_written_down, "posted though skipped"),
        (no_resend_is_flagged, "backwards"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, fault, breach):
    fault(monkeypatch.setattr)
    assert any(found.startswith(breach) for seed in range(60) for found in play(seed, has_destinations=True)[2])
