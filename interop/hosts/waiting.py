"""Waits for conditions, since a busy machine makes any fixed pause too short."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 60


def eventually(what: str, check: Callable[[], T | None]) -> T:
    """The first true value of `check`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value
