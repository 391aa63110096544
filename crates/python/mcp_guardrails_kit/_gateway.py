"""The class that programs use. The gate itself is in Rust."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, overload

from ._calls import Arguments, Ask, Calls, as_failure, message_of
from ._encoding import as_text
from ._manner import BLOCKING, ON_LOOP, finish, has_running_loop
from ._native import Gate, Grant, GuardrailsError, Outcome, Question, Screened

if TYPE_CHECKING:
    from ._function import Function

P = ParamSpec("P")

# The function whose call a framework's guard has admitted, until that call takes it out.
ADMITTED: ContextVar[list[Function] | None] = ContextVar("admitted", default=None)


class CallFailed(GuardrailsError):
    """A guarded function was called directly, and its `outcome` is an error."""

    outcome: Outcome

    def __reduce__(self) -> tuple[type[CallFailed], tuple[Any, ...]]:
        """The outcome belongs to this process, so only the message goes to another."""
        return CallFailed, self.args


class Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Awaitable[object]], /
    ) -> Callable[P, Coroutine[Any, Any, str]]: ...
    @overload
    def __call__(self, function: Callable[P, object], /) -> Callable[P, str]: ...


class Registrar(Protocol):
    """A decorator that may be given options first."""

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        function: Callable[P, Awaitable[object]],
        /,
        *,
        name: str = ...,
        open_world: bool = ...,
    ) -> Callable[P, Coroutine[Any, Any, str]]: ...
    @overload
    def __call__(
        self, function: Callable[P, object], /, *, name: str = ..., open_world: bool = ...
    ) -> Callable[P, str]: ...
    @overload
    def __call__(self, *, name: str = ..., open_world: bool = ...) -> Decorator: ...


class Gateway:
    """Guards one agent's tools. Threads and tasks may share it.

    Args:
        name: Names the tools in fences, in the trail, and in the policy's `[servers.NAME]`.
        agent: Who owns the grants, the known links and any suspicion.
        policy: A policy file. With `shared`, it defaults to the user's own.
        shared: Keep the records where `review`, `log` and the console see them, not in memory.
        ask: Puts a `Question` to a person, and may be async. It returns True, False, one of the
            question's `choices`, or None to leave the call pending.
    """

    def __init__(
        self,
        name: str,
        *,
        agent: str = "local",
        policy: str | os.PathLike[str] | None = None,
        shared: bool = False,
        ask: Ask | None = None,
    ) -> None:
        self.name, self.agent = name, agent
        self._gate = Gate(name, agent, policy, shared)
        self._calls = Calls(self._gate, shared, ask)
        self._functions: dict[str, Function] = {}
        self._declared: dict[str, tuple[str, Mapping[str, Any], bool, bool]] = {}

    @property
    def read_only(self) -> Registrar:
        """Registers a function that changes nothing, and so runs unasked.

        Pass `open_world=False` if its arguments cannot reach a stranger, as with a look-up in your
        own database. The decorated function goes through the gate when it is called directly too:
        it then returns the outcome's text, or raises `CallFailed`.
        """
        return functools.partial(self._register, True)

    @property
    def sensitive(self) -> Registrar:
        """Like `read_only`, for a function with side effects. It runs only if a person allows it."""
        return functools.partial(self._register, False)

    @property
    def tools(self) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and `inputSchema`, for a model."""
        return list(json.loads(self._gate.tools()))

    def invoke(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        confirmed: bool = False,
        wait: float = 0,
    ) -> Outcome:
        """Runs a model's call if it may run. Give the model the outcome's `text` in any case.

        Args:
            tool: The tool's name.
            arguments: By name, or as JSON text.
            confirmed: The program has a person's yes for this very call.
            wait: How many seconds to wait for an answer from elsewhere, such as the console.
        """
        # This follows `ainvoke` without its coroutines, which would add a sixth to a small call.
        function, decision = self._functions.get(tool), self._check(tool, confirmed)
        if function and function.is_async and has_running_loop():
            raise RuntimeError(f"`{tool}` is async and an event loop is running; await `ainvoke`")
        ruling = self._gate.admit(tool, arguments, decision)
        if isinstance(ruling, Outcome):
            ruling = finish(self._calls.settle(BLOCKING, ruling, wait))
            if isinstance(ruling, Outcome):
                return ruling
        function = self._functions[tool]
        if isinstance(typed := function.arguments(ruling), Outcome):
            return typed
        try:
            result = function.call(**typed)
            text = result if isinstance(result, str) else as_text(finish(BLOCKING.resolve(result)))
        except BaseException as raised:  # noqa: BLE001
            error = as_failure(ruling, raised)
            return self._calls.conclude(ruling, message_of(error), True, error)
        return self._calls.conclude(ruling, text, False, None)

    async def ainvoke(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        confirmed: bool = False,
        wait: float = 0,
    ) -> Outcome:
        """`invoke` for asyncio. A tool that is not async runs on another thread."""
        ruling = await self._calls.admit(
            ON_LOOP, tool, arguments, self._check(tool, confirmed), wait
        )
        if isinstance(ruling, Outcome):
            return ruling
        function = self._functions[tool]
        if isinstance(typed := function.arguments(ruling), Outcome):
            return typed
        return await self._calls.run(ON_LOOP, ruling, _result(function, typed))

    def screen(self, text: str, source: str = "text") -> Screened:
        """Masks, scans and fences a stranger's text that came from no tool."""
        return self._gate.screen(text, source)

    def pending(self) -> list[Question]:
        """The questions that wait for an answer, oldest first."""
        return self._gate.pending()

    def grants(self) -> list[Grant]:
        """What the agent may do with these tools unasked."""
        return self._gate.grants()

    def allow(
        self,
        tool: str | None = None,
        *,
        under: str | os.PathLike[str] | None = None,
        origin: str | None = None,
        values: Mapping[str, object] | None = None,
        days: float = 30,
    ) -> Grant:
        """Gives a grant ahead of any question: for a folder, an origin, or exact values by argument."""
        exact = [(name, as_text(value)) for name, value in (values or {}).items()]
        folder = None if under is None else os.fspath(under)
        return self._gate.allow(tool, folder, origin, exact, days)

    def trail(self, last: int = 1000) -> list[dict[str, Any]]:
        """The last lines of the audit trail, oldest first."""
        return list(json.loads(self._gate.trail(last)))

    def close(self) -> None:
        """Writes what is queued and lets go of the database, as the program's exit also does."""
        self._gate.close()

    def __repr__(self) -> str:
        state = "shared" if self._calls.is_shared else "in memory"
        return f"<Gateway {self.name!r} for {self.agent!r}, {state}, tools={list(self._declared)}>"

    def _check(self, tool: str, confirmed: bool) -> str | None:
        """Raises if the program has made a mistake. Returns its decision about the call, if any."""
        if tool not in self._functions and tool in self._declared:
            raise GuardrailsError(f"`{tool}` belongs to a framework, which alone can run it")
        # Any text, "no" included, would count as true.
        if not isinstance(confirmed, bool):
            raise TypeError(f"`confirmed` must be a bool, not {type(confirmed).__name__}")
        return "approve" if confirmed else None

    def _declare(
        self,
        name: str,
        description: str,
        schema: Mapping[str, Any],
        read_only: bool,
        open_world: bool,
    ) -> None:
        known, declared = self._declared.get(name), (description, schema, read_only, open_world)
        if known == declared:
            return
        if known and known[2:] != declared[2:]:
            raise ValueError(f"`{name}` is already guarded with another tier or `open_world`")
        self._gate.declare(name, description, json.dumps(schema), read_only, open_world)
        self._declared[name] = declared

    def _register(
        self,
        read_only: bool,
        call: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        open_world: bool = True,
    ) -> Any:
        if call is None:
            return functools.partial(self._register, read_only, name=name, open_world=open_world)
        # It imports `inspect`, which a program that only scans should not wait for.
        from ._function import Function

        function = Function(call)
        if not (name := name or function.name):
            raise TypeError(f"{call!r} has no name; give it one with `name=`")
        if name in self._declared:
            raise ValueError(f"a tool named `{name}` is already registered")
        # The function comes first, since another thread may call the tool once it is declared.
        self._functions[name] = function
        self._declare(name, function.description, function.schema, read_only, open_world)
        return self._guarded(name, function)

    def _guarded(self, name: str, function: Function) -> Callable[..., Any]:
        """What a decorator returns. No way of calling it passes the gate by."""

        def blocking(*args: Any, **kwargs: Any) -> Any:
            if _was_admitted(function):
                return function.call(*args, **kwargs)
            return _text_or_raise(self.invoke(name, function.named(args, kwargs)))

        async def on_loop(*args: Any, **kwargs: Any) -> Any:
            if _was_admitted(function):
                return await function.call(*args, **kwargs)
            return _text_or_raise(await self.ainvoke(name, function.named(args, kwargs)))

        guarded = functools.wraps(function.call)(on_loop if function.is_async else blocking)
        guarded.__name__ = name
        return guarded


async def _result(function: Function, typed: dict[str, Any]) -> tuple[str, bool]:
    started = (
        function.call(**typed) if function.is_async else await ON_LOOP.run(function.call, **typed)
    )
    return as_text(await ON_LOOP.resolve(started)), False


def _was_admitted(function: Function) -> bool:
    admitted = ADMITTED.get()
    return bool(admitted and admitted[0] is function and admitted.pop())


def _text_or_raise(outcome: Outcome) -> str:
    if not outcome.is_error:
        return outcome.text
    failed = CallFailed(outcome.text)
    failed.outcome = outcome
    raise failed
