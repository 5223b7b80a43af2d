"""What destinations add to a seeded run: their own trouble, and an operator who skips and retries."""

from tests.model.clock import DAY, HOUR, MINUTE
from tests.model.destinations import CRM, DOWN, FAILING, HANGING, LATE, NAMES, SLOW, WELL, Reaction
from tests.promises.destinations.promises import recorded_as
from tests.promises.destinations.stories import send_later, send_what_was_missed, skip
from tests.promises.traffic import BUSY_SECONDS

_TROUBLES = (FAILING, DOWN, HANGING, LATE, SLOW, Reaction(429, retry_after=90), Reaction(503, retry_after=DAY))


def trouble_destinations(world, random):
    """Each application has fits of trouble, and perhaps one spell of it. The run lasts until that has ended."""

    def afflict(application):
        rate, trouble = random.choice((0, 0.05, 0.3)), random.choice(_TROUBLES)
        start = random.uniform(0, BUSY_SECONDS)
        end = start + random.choice((0, 0, MINUTE, MINUTE, HOUR, HOUR, 2 * DAY, 4 * DAY))

        def react(_message):
            if start <= world.clock.seconds < end:
                return trouble
            return random.choice(_TROUBLES) if random.random() < rate else WELL

        application.react = react
        world.clock.sleep(max(end, 2 * BUSY_SECONDS))
        application.behave(WELL)

    for application in (*world.applications.values(), world.upserts):
        world.clock.spawn(afflict, application)
    world.clock.spawn(_meddle, world, random)


def _meddle(world, random):
    """Skips some of what waits, and tries some now. Once AWS is well, sends each skipped event after all."""
    for _ in range(random.randint(0, 12)):
        world.clock.sleep(random.uniform(0, BUSY_SECONDS / 4))
        to = random.choice((*NAMES, CRM))
        if waiting := sorted(recorded_as(world, to, None)):
            name = random.choice(waiting)
            world.operate(skip(world, to, name) if random.random() < 0.5 else _retry(to, name, random))
    while any(world.clock.seconds < outage.end for outage in world.weather.outages):
        world.clock.sleep(HOUR)
    for _ in range(10):  # A call can still fail, and an event that is still pending cannot be sent again.
        if not (skipped := [(to, name) for to, name in world.skips if name in recorded_as(world, to, "skipped")]):
            return
        for to, name in sorted(skipped):
            world.operate(send_later(to, name))
        world.clock.sleep(10 * MINUTE)


def _retry(to, name, random):
    return random.choice((send_later(to, name), send_what_was_missed(to)))
