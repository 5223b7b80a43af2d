"""The `events` commands that send something again, or skip it."""

from typing import Annotated

import typer
from typer import BadParameter, Option

from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent, EventIds, Late, SourceName, shared_options
from grant_webhook.cli.terminal import listing
from grant_webhook.delivery.control import plan_skip
from grant_webhook.events.lifecycle import SENT
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.records.changes import changes_from_row, versions
from grant_webhook.records.selection import Selection
from grant_webhook.replay.amend import plan_amend
from grant_webhook.replay.events import plan_replay
from grant_webhook.replay.release import plan_release

_DIFF_COLUMNS = ("version", "received_at", "source", "field", "before", "after", "sent_as")


@shared_options
def replay(
    selection: Selection,
    consent: Consent,
    where: DeploymentOptions,
    event_ids: EventIds = None,
    late: Late = False,
    to: Annotated[str | None, Option(metavar="NAME", help='Only to this destination, or to "queue".')] = None,
    missed_by: Annotated[
        str | None, Option(metavar="NAME", help="With --to: what this other destination never took.")
    ] = None,
) -> None:
    """Send events again, in order and with the versions that they had.

    --state superseded, held or failed sends those that have not gone yet. --state ignored admits those that
    sources.toml now accepts. --to NAME, with no ids or filters, sends what was given up on for that destination, and
    tries now what waits.
    """
    deployment = where.connect(selection.source)
    plan = plan_replay(deployment, selection._replace(event_ids=tuple(event_ids or ())), to, missed_by, late=late)
    carry_out(deployment, plan, consent)


@shared_options
def skip(
    event_ids: Annotated[list[str], typer.Argument(help="Events that wait, or were given up on.")],
    to: Annotated[str, Option(metavar="NAME", help="The destination that is to go without them.")],
    reason: Annotated[str, Option(help="Kept for good, so leave people's names out.")],
    consent: Consent,
    where: DeploymentOptions,
    source: SourceName = None,
) -> None:
    """Stop posting an event to a destination, and let the later events of its resource through."""
    deployment = where.connect(source)
    carry_out(deployment, plan_skip(deployment, event_ids, source, to, reason), consent)


@shared_options
def release(
    resource: str,
    consent: Consent,
    where: DeploymentOptions,
    mistake: Annotated[
        str | None, Option(help="The sequence, or the id, of the event that was sent by mistake.")
    ] = None,
    restart: Annotated[
        bool, Option("--restart", help="The sender has started this resource's sequence again.")
    ] = False,
    source: SourceName = None,
) -> None:
    """Free a resource whose events are all late, and send them."""
    if restart == bool(mistake):
        raise BadParameter("say why it is stuck: with either --mistake or --restart.")
    deployment = where.connect(source)
    carry_out(deployment, plan_release(deployment, source, resource, mistake), consent)


@shared_options
def diff(event_id: str, where: DeploymentOptions, source: SourceName = None, as_json: AsJson = False) -> None:
    """Show how a later delivery differs from its event, or from its imported row. Exits with 1 if none does."""
    deployment = where.connect(source)
    found = [
        ("signed", event.metadata, changes_from_row(deployment, event), event_id if event.state in SENT else None)
        for event in deployment.stack.inbox.with_id(event_id, source)
    ]
    found += ((one.id, one.record.metadata, one.changes, one.sent_as) for one in versions(deployment, event_id, source))
    rows = [
        {"version": version, "received_at": metadata.received_at, "source": metadata.source}
        | (change if as_json else change.excerpt())._asdict()
        | {"sent_as": sent_as}
        for version, metadata, changes, sent_as in found
        for change in changes
    ]
    listing(rows, _DIFF_COLUMNS, as_json, "No delivery has come with this id and other content.")
    raise typer.Exit(not rows)


@shared_options
def amend(
    event_id: str,
    consent: Consent,
    where: DeploymentOptions,
    source: SourceName = None,
    version: Annotated[str | None, Option(help="As `events diff` names it. By default, the newest.")] = None,
) -> None:
    """Send on a new version of an event. It gets an id of its own, and says which event it amends."""
    deployment = where.connect(source)
    carry_out(deployment, plan_amend(deployment, event_id, source, version), consent)
