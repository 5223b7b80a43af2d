"""An operator, who meddles while the trouble lasts and then runs the commands that the problems print."""

import json
import shlex
from collections import Counter

from grant_webhook.attention.problems import findings, open_problems
from grant_webhook.events.lifecycle import State
from grant_webhook.lookup.selection import DeadLetterSelection, Selection
from grant_webhook.records.copies import Wanted
from grant_webhook.records.erase import plan_erasure
from grant_webhook.replay.dead_letters import plan_letter_replay
from grant_webhook.replay.events import plan_replay
from grant_webhook.replay.release import plan_release
from tests.model.clock import MINUTE
from tests.promises.deliveries import MISTAKE
from tests.promises.traffic import BUSY_SECONDS, in_another_request, send_until_answered
from tests.support import SECRET

EDITS = (
    ("changing", 'order.by = "time"'),
    ("changing", 'order.by = "time"'),
    ("changing", 'order.by = "sequence"'),
    ("flagging", "own_queue = false"),
    ("bank", "order.window_seconds = 20"),
)

# The new secrets are stored already, and there is no export to import.
_NEED_A_PERSON = ("grant-webhook secret", "grant-webhook events import", "grant-webhook events show")


def replay_events(**selection):
    return lambda deployment: plan_replay(deployment, Selection(**selection))


def replay_letters(allow_stale=False, **selection):
    return lambda deployment: plan_letter_replay(deployment, DeadLetterSelection(**selection), allow_stale=allow_stale)


def release(source, resource, mistake=MISTAKE):
    return lambda deployment: plan_release(deployment, source, resource, str(mistake))


def erase(world, event, by_text=False):
    """Returns whether the command ended well."""
    wanted = Wanted(text=event.donor) if by_text else Wanted((event.id,), event.source)
    name, started = (event.id, event.source), world.clock.seconds
    world.erasures[name] = started, None
    if has_ended_well := world.operate(
        lambda deployment: plan_erasure(deployment, wanted, "asked", even_undelivered=True)
    ).has_ended_well:
        world.erasures[name] = started, world.clock.seconds
    return has_ended_well


def open_findings(world):
    ending = world.look(lambda deployment: list(findings(deployment)))
    assert ending.has_ended_well, ending.reply
    return ending.reply


def problems_of(world):
    ending = world.look(open_problems)
    assert ending.has_ended_well, ending.reply
    return ending.reply


def learn_the_new_secrets(world):
    """The old one stays valid too, as after `secret rotate`."""
    for source, new in world.rotated.items():
        keys = [{"id": name, "secret": secret, "expires_at": None} for name, secret in (("new", new), ("old", SECRET))]
        world.cloud.secrets[f"{world.blueprint.settings.stack}/{source}"] = json.dumps({"format": 1, "keys": keys})


class Operator:
    """One person, who runs one command at a time while the traffic and the trouble go on."""

    def __init__(self, world, random):
        self._world = world
        self._random = random
        self._erased = []
        self.real_changes = ()  # The ids under which a sender has sent a change.
        self.first_of_new_sequence = lambda _resource: None

    def work(self):
        world, random = self._world, self._random
        jobs = (self._replay, self._replay, self._release, self._erase, self._edit, self._edit, self._recover)
        for at in sorted(random.uniform(0, 1.5 * BUSY_SECONDS) for _ in range(random.randint(0, 8))):
            world.clock.sleep(max(at - world.clock.seconds, 0))
            random.choice(jobs)()

    def mend(self):
        """Once all is calm, follows each problem's advice until there is no problem, or following it does nothing."""
        world = self._world
        learn_the_new_secrets(world)
        if world.cloud.redrive.groups:
            world.clock.sleep(6 * MINUTE)  # As the problem says.
        self._follow_advice()
        # No event has come after these, so only their sender can tell that they were mistakes.
        for source, resource in self._mistaken():
            world.operate(release(source, resource))
            world.settle()
        self._follow_advice()

    def _follow_advice(self):
        world, tried = self._world, Counter()
        while problems := [one for one in problems_of(world) if tried[_as_printed(one)] < len(one.remedies)]:
            problem = self._random.choice(problems)
            remedies = self._fitting(problem)
            # "Once that is mended" and "if it has a new secret" are learnt by trying.
            attempt = min(tried[_as_printed(problem)], len(remedies) - 1)
            tried[_as_printed(problem)] += 1
            for command in remedies[attempt].commands if remedies else ():
                if not command.startswith(_NEED_A_PERSON):
                    world.type_in(command)
            world.settle()

    def _fitting(self, problem):
        """The answers to a problem's question that are true, as its sender would give them."""
        if problem.cause == "differs":
            is_real = any(name in self.real_changes for name in problem.event_ids[:1])
            return [one for one in problem.remedies if ("events amend" in one.commands[0]) == is_real]
        if problem.cause != "restarted":
            return problem.remedies
        resource = shlex.split(problem.remedies[0].commands[0])[-1]
        first = self.first_of_new_sequence(resource)
        truths = "did not finish", "count again" if first else f"sequence {MISTAKE} ", "only late"
        fitting = [one for truth in truths for one in problem.remedies if truth in one.when][:1]
        if fitting and "count again" in fitting[0].when:
            return [fitting[0]._replace(commands=(f"{fitting[0].commands[0]} --first {first}",))]
        return fitting

    def erase_again(self, names):
        for event, by_text in self._erased:
            if (event.id, event.source) in names:
                self._world.clock.sleep(2 * MINUTE)  # An interrupted run has hidden messages for this long.
                erase(self._world, event, by_text)

    def _replay(self):
        world, random = self._world, self._random
        if not world.cloud.events.accepted:
            return
        message = random.choice(world.cloud.events.accepted)
        sent = json.loads(message.body)
        if random.random() < 0.3 and message not in world.cloud.events.given_up:
            world.cloud.events.give_up_on(message)
        commands = (
            replay_events(event_ids=(sent["event_id"],)),
            replay_events(source=sent["source"], resource=sent["resource_id"] or "none"),
            replay_events(source="grant", states=(State.SUPERSEDED,)),
            replay_events(states=(State.ABANDONED,)),
        )
        world.operate(random.choice(commands))

    def _release(self):
        if mistaken := self._mistaken():
            self._world.operate(release(*self._random.choice(mistaken)))

    def _erase(self):
        """A search by text finds pending events through an index, so the person's event is one that it shows."""
        world, indexed_at = self._world, self._world.cloud.inbox.first_indexed_at
        now = world.clock.seconds
        known = [one for one in self._offered() if indexed_at.get(one.name, now) < now and one.position != MISTAKE]
        if known := [event for event in known if event.source != "plans"]:
            self._erased.append((self._random.choice(known), self._random.random() < 0.5))
            if erase(world, *self._erased[-1]) and self._random.random() < 0.6:
                world.clock.spawn(send_until_answered, world, in_another_request(self._erased[-1][0], self._random))

    def _edit(self):
        self._world.redeploy(*self._random.choice(EDITS))

    def _recover(self):
        learn_the_new_secrets(self._world)
        self._world.operate(replay_letters(allow_stale=self._random.random() < 0.5))

    def _mistaken(self):
        return sorted({(event.source, event.resource) for event in self._offered() if event.position == MISTAKE})

    def _offered(self):
        return [event for answer in self._world.answers for event in answer.delivery.events]


def _as_printed(problem):
    return problem.id, problem.count, problem.remedies
