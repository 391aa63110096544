"""Guards function tools of the OpenAI Agents SDK. A question becomes one of a run's `interruptions`.

agent.tools = guard(gateway, agent.tools, read_only=["lookup"])
"""

import copy
import json
from collections.abc import Collection, Iterable
from typing import Any

from agents import (
    AgentBase,
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
    UserError,
)
from agents.tool_context import ToolContext
from pydantic import TypeAdapter, ValidationError

from ._framework import Framework, keeps_media
from ._gateway import Gateway
from ._manner import BLOCKING, ON_LOOP, finish
from ._native import Question

__all__ = ["guard", "question"]

_Part = ToolOutputText | ToolOutputImage | ToolOutputFileContent
_PARTS: TypeAdapter[list[_Part]] = TypeAdapter(list[_Part])

# How many of a tool's paused calls are remembered. A run may be abandoned while it is paused.
_MAX_PAUSED = 1000


def guard(
    gateway: Gateway,
    tools: Iterable[Tool],
    *,
    read_only: Collection[str] = (),
    closed_world: Collection[str] = (),
) -> list[Tool]:
    """Returns guarded copies of `tools`.

    Args:
        gateway: Judges the calls and screens the results.
        tools: Function tools. Hosted tools run elsewhere, so they are refused.
        read_only: The names of those that change nothing. The others are sensitive.
        closed_world: The names of those whose arguments cannot reach a stranger.
    """
    framework = Framework(gateway, read_only, closed_world, control_flow=(UserError,))
    functions = []
    for tool in tools:
        if not isinstance(tool, FunctionTool):
            raise TypeError(f"only function tools can be guarded, and not {type(tool).__name__}")
        functions.append(tool)
    if unknown := {*read_only, *closed_world} - {tool.qualified_name for tool in functions}:
        raise ValueError(f"there is no tool named `{min(unknown)}`")
    return [_Guard(framework, tool).guarded_copy() for tool in functions]


def question(interruption: ToolApprovalItem) -> Question | None:
    """The gateway's question behind an interruption, or None if it has none.

    To give a grant, answer it with "allow" before you approve the interruption.
    """
    for tool in getattr(interruption.agent, "tools", ()):
        guard = getattr(tool, "on_invoke_tool", None)
        if isinstance(guard, _Guard) and guard.name == interruption.qualified_name:
            arguments = interruption.arguments or "{}"
            return finish(guard.framework.question(BLOCKING, guard.name, arguments))
    return None


class _Guard:
    def __init__(self, framework: Framework, tool: FunctionTool) -> None:
        if isinstance(tool.on_invoke_tool, _Guard):
            raise TypeError(f"`{tool.name}` is already guarded")
        self.framework, self.name, self._tool = framework, tool.qualified_name, tool
        # The arguments of the calls that a person is being shown, by call id.
        self._paused: dict[str, dict[str, Any]] = {}
        schema = tool.params_json_schema
        schema = _with_defaults(schema) if tool.strict_json_schema else schema
        framework.declare(self.name, tool.description, schema)

    def guarded_copy(self) -> FunctionTool:
        tool = copy.copy(self._tool)
        tool.on_invoke_tool = self
        tool.needs_approval = self._needs_approval
        tool.is_enabled = self._is_enabled
        # A fenced result is text, whatever the function returns.
        tool.output_json_schema = tool._output_type_adapter = None
        return tool

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        media: list[_Part] = []

        async def run() -> tuple[str, bool]:
            output = await self._tool.on_invoke_tool(context, arguments)
            if not (parts := _as_parts(output)):
                return self._as_text(output), False
            media.extend(part for part in parts if not isinstance(part, ToolOutputText))
            return "\n".join(it.text for it in parts if isinstance(it, ToolOutputText)), False

        decision = "approve" if self._is_approved(context) else None
        outcome = await self.framework.call(ON_LOOP, self.name, arguments or "{}", decision, run)
        if media and keeps_media(outcome):
            return [ToolOutputText(text=outcome.text), *media]
        return outcome.text

    def _as_text(self, output: object) -> str:
        adapter = self._tool._output_type_adapter
        return adapter.dump_json(output).decode() if adapter else str(output)

    def _is_approved(self, context: ToolContext[Any]) -> bool:
        shown = self._paused.pop(context.tool_call_id, None)
        if not context.is_tool_approved(self.name, context.tool_call_id):
            return False
        if shown is not None and shown == json.loads(context.tool_arguments):
            return True
        # `always_approve` says yes to calls that nobody has seen, even to one that was never made.
        return not context.is_tool_approved(self.name, "a call that was never made")

    async def _needs_approval(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        is_asked = await self.framework.question(ON_LOOP, self.name, arguments) is not None
        if is_asked:
            self._paused[call_id] = arguments
            if len(self._paused) > _MAX_PAUSED:
                self._paused.pop(next(iter(self._paused)), None)
        return is_asked or await _setting(self._tool.needs_approval, context, arguments, call_id)

    async def _is_enabled(self, context: RunContextWrapper[Any], agent: AgentBase[Any]) -> bool:
        # The SDK tells a tool nothing of a rejection, but asks this at each turn.
        for call_id in list(self._paused):
            is_rejected = context.is_tool_approved(self.name, call_id) is False
            if is_rejected and (arguments := self._paused.pop(call_id, None)) is not None:
                await self.framework.decline(ON_LOOP, self.name, arguments)
        return await _setting(self._tool.is_enabled, context, agent)


async def _setting(setting: Any, *arguments: object) -> bool:
    """The SDK takes a bool, or a function that may be async."""
    return bool(await ON_LOOP.resolve(setting(*arguments)) if callable(setting) else setting)


def _with_defaults(schema: Any) -> Any:
    """Undoes strict mode, which requires every argument and drops each default of None. The SDK
    itself lets a model leave those out."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: _with_defaults(value) for key, value in schema.items()}
    if isinstance(schema.get("required"), list):
        fields = schema.get("properties", {})
        for field in fields.values():
            if {"type": "null"} in field.get("anyOf", ()):
                field.setdefault("default", None)
        schema["required"] = [
            it for it in schema["required"] if "default" not in fields.get(it, ())
        ]
    return schema


def _as_parts(output: object) -> list[_Part]:
    """The text, images and files of an output, if the SDK would take it for those."""
    items = output if isinstance(output, list | tuple) else [output]
    if not all(isinstance(it, _Part) or isinstance(it, dict) and "type" in it for it in items):
        return []
    try:
        return _PARTS.validate_python(items)
    except ValidationError:
        return []
