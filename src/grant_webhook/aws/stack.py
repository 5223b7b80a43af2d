"""The stores and queues of one stack. Building it makes no call."""

import os
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from grant_webhook.aws.archive import Archive
from grant_webhook.aws.bucket import Bucket
from grant_webhook.aws.budgets import Budgets, RecentKeys
from grant_webhook.aws.connection import Aws
from grant_webhook.aws.dead_letters import DeadLetters, StagedBatches
from grant_webhook.aws.inbox import Inbox
from grant_webhook.aws.marks import Marks
from grant_webhook.aws.notices import Notices
from grant_webhook.aws.queues import Queues
from grant_webhook.aws.secrets import Secrets, keyring_of_variable
from grant_webhook.aws.settings import Settings, secret_from_environment
from grant_webhook.aws.table import Table
from grant_webhook.gate import times
from grant_webhook.net.key_fetcher import KeyFetcher

if TYPE_CHECKING:
    from grant_webhook.aws.deliveries import Deliveries


def random_id() -> str:
    return os.urandom(8).hex()


class Stack:
    def __init__(
        self,
        settings: Settings,
        aws: Aws,
        now: Callable[[], datetime] = times.now,
        new_id: Callable[[], str] = random_id,
    ) -> None:
        self.settings = settings
        self.aws = aws
        self.now = now
        self.new_id = new_id
        self.inbox = Inbox(Table(aws, settings.inbox_table), now)
        self.marks = Marks(Table(aws, settings.marks_table))
        self.budgets = Budgets(Table(aws, settings.budgets_table), settings)
        self.notices = Notices(Table(aws, settings.notices_table))

        self.archive = Archive(Bucket(aws, settings.archive_bucket), self.inbox)
        self.dead_letters = DeadLetters(Bucket(aws, settings.dead_letter_bucket))
        self.staged_batches = StagedBatches(Bucket(aws, settings.dead_letter_bucket))
        self.fetch_keys = KeyFetcher()
        self.recent_rejections = RecentKeys(now)
        self.queues = Queues(aws, settings)
        self.secrets = Secrets(aws, settings.stack, settings.secret_cache_seconds, now)
        # These are outside `<stack>/`, so that `receive` cannot read them. No stack's name holds a dot.
        self.destination_secrets = Secrets(aws, f"{settings.stack}.destinations", 0, now)

    @cached_property
    def deliveries(self) -> "Deliveries":
        from grant_webhook.aws.deliveries import Deliveries  # noqa: PLC0415 - `receive` does not need it

        return Deliveries(Table(self.aws, self.settings.notices_table))


def replying_stack(settings: Settings, **connection: str | None) -> Stack:
    """A stack for answering senders, whose timeouts fit the reply's deadline.

    A hanging call costs two attempts of a fifth of the deadline each, and no reply waits on more than two.
    """
    stack = Stack(settings, Aws(settings.reply_deadline_seconds / 5, attempts=2, **connection))
    if secret := secret_from_environment("grant"):
        stack.secrets.overrides["grant"] = keyring_of_variable(secret)
    return stack


def stack_outputs(aws: Aws, name: str) -> dict[str, str]:
    (stack,) = aws.cloudformation.describe_stacks(StackName=name)["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", ())}


def caller_arn(aws: Aws) -> str:
    return aws.sts.get_caller_identity()["Arn"]


def account_of(arn: str) -> str:
    return arn.split(":")[4]


def unreserved_concurrency(aws: Aws) -> int:
    return int(aws.call("lambda", "GetAccountSettings")["AccountLimit"]["UnreservedConcurrentExecutions"])
