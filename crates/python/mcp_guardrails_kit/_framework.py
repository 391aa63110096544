"""What the guards for agent frameworks share. The framework keeps its tools, and runs them."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from ._calls import Arguments
from ._gateway import ADMITTED, Gateway
from ._manner import Blocking
from ._native import Outcome, Question


class Framework:
    def __init__(
        self,
        gateway: Gateway,
        read_only: Collection[str],
        closed_world: Collection[str],
        control_flow: tuple[type[Exception], ...],
    ) -> None:
        """`control_flow` has the framework's exceptions that are no failure of a tool."""
        for names in (read_only, closed_world):
            if isinstance(names, str) or not all(isinstance(name, str) for name in names):
                raise TypeError("`read_only` and `closed_world` are lists of tools' names")
        self._gateway, self._calls = gateway, gateway._calls
        self._read_only, self._closed_world = set(read_only), set(closed_world)
        self._control_flow = control_flow

    def declare(self, name: str, description: str, schema: Mapping[str, Any]) -> None:
        """A tool is sensitive unless it is listed, or one of the gateway's decorators says otherwise."""
        if name not in self._gateway._functions:
            read_only, open_world = name in self._read_only, name not in self._closed_world
            self._gateway._declare(name, description, schema, read_only, open_world)

    async def question(self, manner: Blocking, tool: str, arguments: Arguments) -> Question | None:
        """The question for which the framework should pause, ahead of running the call."""
        if self._calls.ask:
            return None
        return await self._calls.in_gate(manner, self._calls.gate.question, tool, arguments)

    async def call(
        self,
        manner: Blocking,
        tool: str,
        arguments: Arguments,
        decision: str | None,
        run: Callable[[], Awaitable[tuple[str, bool]]],
    ) -> Outcome:
        """`run` has the framework run the tool, and gives its text and whether that is a failure."""
        admission = await self._calls.admit(manner, tool, arguments, decision)
        if isinstance(admission, Outcome):
            return admission
        function = self._gateway._functions.get(tool)
        token = ADMITTED.set([function] if function else None)
        try:
            return await self._calls.run(manner, admission, run(), self._control_flow)
        finally:
            ADMITTED.reset(token)

    async def decline(self, manner: Blocking, tool: str, arguments: Arguments) -> None:
        """Records a no that the framework has already acted on."""
        if tool in self._gateway._declared:
            await self._calls.admit(manner, tool, arguments, "deny")


def keeps_media(outcome: Outcome) -> bool:
    """Whether the images and files of a result may pass. The scanner cannot judge them, so they go
    with the text beside them."""
    return outcome.verdict in ("ALLOW", "FLAG")
