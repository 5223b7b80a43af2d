"""The table of transitions is the whole truth: the manual draws it, and nothing gets past it."""

import pytest

from grant_webhook.events.lifecycle import TRANSITIONS, Actor, LostRace, State
from tests.support import award, code_blocks


def test_the_manual_draws_every_transition_but_erasure():
    diagram = next(block for block in code_blocks("docs/architecture.md", "mermaid") if "stateDiagram" in block)
    drawn = {line.strip() for line in diagram.splitlines()[1:]}
    rules = {f"{old} --> {new}: {rule.actor}" for (old, new), rule in TRANSITIONS.items() if new is not State.ERASED}
    assert drawn == rules | {"[*] --> pending: receive"}


def test_an_operator_can_erase_an_event_in_any_state_and_nothing_follows_erasure():
    erasable = {old for (old, new), rule in TRANSITIONS.items() if new is State.ERASED and rule.actor is Actor.OPERATOR}
    assert set(State) - erasable == {State.ERASED, State.SPLIT}
    assert State.ERASED not in {old for old, _ in TRANSITIONS}


@pytest.mark.parametrize(("actor", "state"), [(Actor.OPERATOR, State.QUEUED), (Actor.SWEEP, State.RETRACTED)])
def test_a_transition_that_the_table_lacks_is_refused(app, actor, state):
    app.send(award(id="one"))
    event = app.entry("one")
    with pytest.raises(RuntimeError, match="may not move"):
        app.stack.inbox.transition(actor, event, event._replace(state=state))
    assert app.entry("one").state is State.PENDING


def test_a_lost_race_is_raised_and_not_logged_as_done(app):
    app.send(award(id="one"))
    app.events()
    event = app.entry("one")
    app.stack.inbox.transition(Actor.OPERATOR, event, event._replace(state=State.PENDING, receipt="another"))
    with pytest.raises(LostRace):
        app.stack.inbox.transition(Actor.OPERATOR, event, event._replace(state=State.RETRACTED))
    assert app.entry("one").state is State.PENDING
    assert "RETRACTED" not in [line["outcome"] for line in app.audit_lines()]
