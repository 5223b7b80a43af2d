"""A pytest plugin that marks each test by what it needs, so that the Makefile can choose among them."""

import pytest

_LENGTHY_FIXTURES = {"browser", "built", "checkout", "judge", "transformed"}
# These run the simulation or start a large program, with no fixture or marker that shows it.
_SLOW_TESTS = ("tests/promises/", "test_local_commands.py", "test_dev.py", "test_checkov")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "lengthy: it builds or deploys the package, or needs a browser or Node.js")
    config.addinivalue_line("markers", "quick: it needs no emulator, simulation or other program")


def pytest_itemcollected(item: pytest.Function) -> None:
    if not _LENGTHY_FIXTURES.isdisjoint(item.fixturenames):
        item.add_marker("lengthy")
    elif not (item.get_closest_marker("moto") or any(part in item.nodeid for part in _SLOW_TESTS)):
        item.add_marker("quick")
