"""How fast deliveries drain once a destination is back, on the tests' model of AWS. Its clock counts no CPU time."""

from importlib import import_module

from bench.backlog import CALL_SECONDS
from bench.report import figure, table

DELIVERIES = 3000
OUTAGE_SECONDS = 3600

_HEADS = ["Destination", "Seconds from the first taken to the last", "A second"]


def measure() -> None:
    cases = {"Refused connections": None, "Answered 500": 500}
    rows = ([outage, *map(figure, _drain(status))] for outage, status in cases.items())
    heads = ["For an hour, it", "Seconds to the first taken", "Seconds to the last"]
    table(f"{DELIVERIES:,} deliveries after an outage, at 10 ms a call and 50 ms a post", heads, rows)
    rows = ([name, *map(figure, _gifts(name))] for name in ("crm", "upserts"))
    table(f"{DELIVERIES:,} gifts that wait, to a plain destination and to one with record and oauth", _HEADS, rows)


def _gifts(destination: str) -> tuple[float, float]:
    model, deliveries = import_module("tests.model.destinations"), import_module("tests.promises.deliveries")
    with model.DeliveringWorld(routes={"grant": (destination,)}, has_upserts=True, ReorderWindowSeconds=0) as world:
        application = world.upserts if destination == "upserts" else world.crm
        world.weather.latency, world.weather.poll_lag = lambda: CALL_SECONDS, lambda: 0
        application.behave(model.DOWN)
        for number in range(DELIVERIES):
            world.post(deliveries.grant(1, f"AWD-{number}", **deliveries.paying(1, f"AWD-{number}")))
        world.clock.sleep(OUTAGE_SECONDS)
        application.behave(model.WELL)
        world.settle()
    times = [request.ended_at for request in application.requests if request.is_taken]
    assert len(times) == DELIVERIES
    return max(times) - min(times), DELIVERIES / (max(times) - min(times))


def _drain(status: int | None) -> tuple[float, float]:
    """Each event has a resource of its own, and all arrive as the outage begins. Nobody runs a command."""
    # The tests have no type annotations.
    model, deliveries = import_module("tests.model.destinations"), import_module("tests.promises.deliveries")
    with model.DeliveringWorld(routes={"grant": ("crm",)}, ReorderWindowSeconds=0) as world:
        world.weather.latency, world.weather.poll_lag = lambda: CALL_SECONDS, lambda: 0
        world.crm.behave(model.Reaction(status))
        for number in range(DELIVERIES):
            world.post(deliveries.grant(1, f"AWD-{number}"))
        world.clock.sleep(OUTAGE_SECONDS)
        world.crm.behave(model.WELL)
        back_at = world.clock.seconds
        world.settle()
    times = [request.ended_at - back_at for request in world.crm.requests if request.is_taken]
    assert len(times) == DELIVERIES
    return min(times), max(times)
