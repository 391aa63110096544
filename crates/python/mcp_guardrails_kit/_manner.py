"""The two manners of waiting, so that asking a person is written once, as a coroutine.

asyncio is imported where it is used, since it takes longer to import than this whole package.
"""

import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Does everything on the caller's thread. No step suspends, so `finish` needs no event loop."""

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Does work that may block."""
        return work(*args, **kwargs)

    async def resolve(self, value: Any) -> Any:
        """Waits for what a function returned, if it is async."""
        if not hasattr(value, "__await__"):
            return value
        import asyncio

        return asyncio.run(_awaited(value))

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251


class OnLoop(Blocking):
    """Keeps the running event loop free."""

    async def run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        import asyncio

        # As a coroutine, it turns StopIteration into an error. An asyncio future would hang on it.
        return await asyncio.to_thread(lambda: finish(BLOCKING.run(work, *args, **kwargs)))

    async def resolve(self, value: Any) -> Any:
        return await value if hasattr(value, "__await__") else value

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


BLOCKING, ON_LOOP = Blocking(), OnLoop()


def finish(steps: Coroutine[Any, Any, T]) -> T:
    """Runs steps that were given `BLOCKING`."""
    try:
        steps.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise AssertionError("a blocking step suspended")


def has_running_loop() -> bool:
    import asyncio

    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


async def _awaited(value: Awaitable[T]) -> T:
    return await value
