"""Creates the queue of a source that has `own_queue = true`.

A template cannot repeat a resource for each source, so each such queue is a small stack of its own.
"""

from grant_webhook.aws.cloudformation import StackFailed, create_stack
from grant_webhook.aws.stack import Stack, stack_outputs
from grant_webhook.aws.template import SOURCE_QUEUE_TEMPLATE
from grant_webhook.operations.errors import Failure, needing_rights_to_deploy


@needing_rights_to_deploy()
def plan_own_queue(stack: Stack, source: str) -> str:
    """The name of the stack that would be created."""
    if stack.queues.exists(url := stack.queues.own_queue_url(source)):
        raise Failure(f"Nothing was changed: {source} already has its queue, {url}.")
    return f"{stack.settings.stack}-queue-{source.replace('_', '-')}"


@needing_rights_to_deploy()
def create_own_queue(stack: Stack, source: str, name: str) -> dict[str, str]:
    """Returns the new stack's outputs."""
    parameters = {"Source": source, "MainStack": stack.settings.stack, "ArchiveBucket": stack.settings.archive_bucket}
    try:
        create_stack(stack.aws, name, SOURCE_QUEUE_TEMPLATE.read_text(encoding="utf-8"), parameters)
    except StackFailed as error:
        raise Failure(f"The stack {name} failed ({error}). Read its events, delete it, and retry.") from None
    return stack_outputs(stack.aws, name)
