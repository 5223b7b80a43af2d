"""A name finds, and does not act. Only the operator can tell two people with one name apart."""

import shlex
from collections import defaultdict

from grant_webhook.cli.terminal import say, table
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.records.mentions import mentions


def stop_at_a_name(deployment: Deployment, selection: Selection, *command: str) -> None:
    """If the selection is by a name, show the matches, and raise Failure. `command` is what would act on them."""
    if not (selection.sought and selection.sought.is_a_name):
        return
    found = list(mentions(deployment, selection, selection.sought))
    table((one._asdict() | {"match": str(one.match)} for one in found), ("source", "event_id", "match"), "No match.")
    by_source = defaultdict[str, dict[str, None]](dict)
    for one in found:
        by_source[one.source] |= {one.event_id: None} if one.event_id else {}
    if any(by_source.values()):
        say("Take out the ids that are other people's, and run:", gap=True)
    for source, ids in by_source.items():
        if ids:
            dashes = ["--"] if any(one.startswith("-") for one in ids) else []
            say(f"  grant-webhook {shlex.join([*command, '--source', source, *dashes, *ids])}")
    if not all(one.event_id for one in found):
        say("A match with no id can be reached by the person's address, or with --containing.", gap=True)
    raise Failure("Nothing was done. A name may be several people's, so give the events' ids, or an email address.")
