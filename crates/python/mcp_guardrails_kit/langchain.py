"""Guards every tool of a LangChain agent or a LangGraph node. A question becomes an `interrupt`.

create_agent(model, tools, middleware=[Guard(gateway, read_only=["lookup"])], checkpointer=...)
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any, Literal, NoReturn

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import BaseMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Interrupt, interrupt
from typing_extensions import TypedDict

from ._encoding import as_text
from ._framework import Framework, keeps_media
from ._gateway import Gateway
from ._manner import BLOCKING, ON_LOOP, Blocking, finish
from ._native import Question

__all__ = ["Guard", "answer"]

_Result = ToolMessage | Command[Any]
_MEDIA = ("image", "image_url", "audio", "video", "file")


class _Answer(TypedDict):
    """It names its call, since LangGraph hands out the answers of one node only by their order."""

    tool_call_id: str
    decision: Literal["deny", "approve", "allow", "approve_and_resume"]


def answer(asked: Interrupt, decision: str) -> Command[Any]:
    """The command that resumes a graph with one of the `choices` in an interrupt's value."""
    if decision not in asked.value["choices"]:
        raise ValueError(f"{decision!r} is not among the choices: {list(asked.value['choices'])}")
    value = {"tool_call_id": asked.value["tool_call_id"], "decision": decision}
    return Command(resume={asked.id: value})


class Guard(AgentMiddleware[Any, Any]):
    """Middleware that puts `gateway` around the agent's tools.

    Args:
        gateway: Judges the calls and screens the results.
        read_only: The names of the tools that change nothing. The others are sensitive.
        closed_world: The names of those whose arguments cannot reach a stranger.
    """

    def __init__(
        self,
        gateway: Gateway,
        *,
        read_only: Collection[str] = (),
        closed_world: Collection[str] = (),
    ) -> None:
        super().__init__()
        self._framework = Framework(gateway, read_only, closed_world, (GraphBubbleUp,))
        self._declared: dict[str, BaseTool] = {}

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        return finish(self._call(BLOCKING, request, handler, may_pause=True))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        return await self._call(ON_LOOP, request, handler, may_pause=True)

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]]) -> Runnable[Any, Any]:
        """A guarded `ToolNode`, for a graph of your own whose state has `messages`.

        A node starts again when it is resumed. So this one has every question answered before it
        runs any call, and none runs twice.
        """
        node = ToolNode(
            tools,
            wrap_tool_call=lambda *call: finish(self._call(BLOCKING, *call, may_pause=False)),
            awrap_tool_call=lambda *call: self._call(ON_LOOP, *call, may_pause=False),
        )

        def ask_first(state: Any) -> Any:
            messages = state["messages"] if isinstance(state, dict) else state.messages
            for call in getattr(messages[-1], "tool_calls", ()):
                self._declare(node.tools_by_name.get(call["name"]))
                if _take_decision(call) is None:
                    asking = self._framework.question(BLOCKING, call["name"], call["args"])
                    if question := finish(asking):
                        _pause(call, question)
            return state

        return RunnableLambda(ask_first) | node

    async def _call(
        self,
        manner: Blocking,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Any],
        *,
        may_pause: bool,
    ) -> _Result:
        call = request.tool_call
        result: Any = None
        reply = ToolMessage("", name=call["name"], tool_call_id=call["id"])
        media: list[Any] = []

        async def run() -> tuple[str, bool]:
            nonlocal result, reply
            result = await manner.resolve(handler(request))
            reply = next((it for it in _messages(result) if it.tool_call_id == call["id"]), reply)
            return _split(reply.content, media), reply.status == "error"

        self._declare(request.tool)
        decision = _take_decision(call) if may_pause else _decision(call, request.runtime.config)
        outcome = await self._framework.call(manner, call["name"], call["args"], decision, run)
        if may_pause and outcome.question:
            _pause(call, outcome.question)
        if outcome.exception and is_invalid_resume(outcome.exception):
            raise outcome.exception
        # In place, since it may be deep inside a command.
        reply.content = outcome.text
        if media and keeps_media(outcome):
            reply.content = [{"type": "text", "text": outcome.text}, *media]
        reply.status = "error" if outcome.is_error else "success"
        return reply if result is None or outcome.exception else result

    def _declare(self, tool: BaseTool | None) -> None:
        # Working out a schema takes far longer than a call through the gate.
        if tool is not None and self._declared.get(tool.name) is not tool:
            schema = convert_to_openai_function(tool).get("parameters", {})
            self._framework.declare(tool.name, tool.description, schema)
            self._declared[tool.name] = tool


def _pause(call: ToolCall, question: Question) -> NoReturn:
    asked = {"tool_call_id": call["id"], "question": str(question), "choices": question.choices}
    # It returns only answers to other calls, and raises once those are used up.
    while True:
        interrupt(asked, response_schema=_Answer)


def _decision(call: ToolCall, config: RunnableConfig) -> str | None:
    """The answer about `call` with which this node was resumed, if any.

    Only `interrupt` would give that openly, and it pauses if there is none. But a no must be heard
    even if the call no longer needs a question, as when a grant was given meanwhile.
    """
    scratchpad = config["configurable"]["__pregel_scratchpad"]
    for value in (*scratchpad.resume, scratchpad.get_null_resume(False)):
        if isinstance(value, dict) and value.get("tool_call_id") == call["id"]:
            return str(value.get("decision"))
    return None


def _take_decision(call: ToolCall) -> str | None:
    """Also uses the answer up, so that no later `interrupt` gets it."""
    decision = _decision(call, get_config())
    if decision is not None:
        interrupt(None, response_schema=_Answer)
    return decision


def _messages(result: object) -> Iterator[ToolMessage]:
    """The tool messages in what a tool returned, which may be one or more commands."""
    for item in result if isinstance(result, list) else [result]:
        messages = _updated_messages(item.update) if isinstance(item, Command) else [item]
        yield from (message for message in messages if isinstance(message, ToolMessage))


def _updated_messages(update: Any) -> list[BaseMessage]:
    """The messages of a command. Any that are written as dicts are replaced by objects."""
    if isinstance(update, list):
        update[:] = convert_to_messages(update)
        return update
    fields = update if isinstance(update, dict) else getattr(update, "__dict__", {})
    if not (given := fields.get("messages")):
        return []
    messages = convert_to_messages(given if isinstance(given, list | tuple) else [given])
    fields["messages"] = messages
    return messages


def _split(content: str | list[Any], media: list[Any]) -> str:
    """The text of a message. Its images and files go to `media`."""
    texts = []
    for block in [content] if isinstance(content, str) else content:
        if isinstance(block, dict) and block.get("type") in _MEDIA:
            media.append(block)
        elif isinstance(block, dict) and block.get("type") == "text":
            texts.append(as_text(block.get("text", "")))
        else:
            texts.append(as_text(block))
    return "\n".join(texts)
