"""A stream of orders, and a console whose clock and disk can be made to misbehave."""

import pytest

from harness.calls import CARD, MASKS
from harness.console import with_console


@pytest.fixture
def orders(redis):
    for number in 1, 2, 3:
        redis.call("XADD", "orders:eu", f"{number}-1", "card", CARD, "item", "kettle")
    redis.call("XGROUP", "CREATE", "orders:eu", "workers", 0)
    redis.call("XREADGROUP", "GROUP", "workers", "one", "COUNT", 1, "STREAMS", "orders:eu", ">")
    return redis


@pytest.fixture
def shaky_console(gate, orders, shim):
    """A proxy whose clock can be put ahead, and whose disk obeys the files in `tmp_path`."""
    return gate(with_console(MASKS), env=shim)
