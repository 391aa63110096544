"""Guards every tool of a Pydantic AI agent. A question becomes one of its `DeferredToolRequests`.

Agent(model, tools=tools, capabilities=[Guard(gateway, read_only=["lookup"])])
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability, WrapToolExecuteHandler
from pydantic_ai.exceptions import (
    AgentRunError,
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    SkipToolExecution,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
    UserError,
)
from pydantic_ai.messages import (
    TextContent,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    is_multi_modal_content,
)
from pydantic_ai.models import ModelRequestContext

from ._encoding import as_text
from ._framework import Framework, keeps_media
from ._gateway import Gateway
from ._manner import ON_LOOP

__all__ = ["Guard"]


class Guard(AbstractCapability[Any]):
    """A capability that puts `gateway` around the agent's tools.

    A paused call's `metadata` has the `question` and its `choices`. To give a grant, approve the call
    with the metadata `{"decision": "allow"}`.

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
        control_flow = (ApprovalRequired, CallDeferred, AgentRunError, UserError)
        self._framework = Framework(gateway, read_only, closed_world, control_flow)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds a gateway, so no spec can build it."""

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        returned = ToolReturn[Any](None)
        media: list[Any] = []
        retry: Exception | None = None

        async def run() -> tuple[str, bool]:
            nonlocal returned, retry
            try:
                result = await handler(args)
            except SkipToolExecution as skipped:
                result = skipped.result
            except (ToolRetryError, ModelRetry) as error:
                retry = error
                return str(error), True
            except (ToolFailedError, ToolFailed) as error:
                return str(error), True
            returned = result if isinstance(result, ToolReturn) else ToolReturn(result)
            texts = [
                _split(part, media) for part in (returned.return_value, returned.content or "")
            ]
            return "\n".join(filter(None, texts)), False

        name = tool_def.name
        self._framework.declare(name, tool_def.description or "", tool_def.parameters_json_schema)
        outcome = await self._framework.call(ON_LOOP, name, call.args or {}, _decision(ctx), run)
        if question := outcome.question:
            raise ApprovalRequired({"question": str(question), "choices": question.choices})
        if isinstance(retry, ToolRetryError):
            # It has already been counted against the tool's retries.
            raise ToolRetryError(replace(retry.tool_retry, content=outcome.text))
        if outcome.is_error:
            raise (ModelRetry if retry else ToolFailed)(outcome.text)
        value = [outcome.text, *media] if media and keeps_media(outcome) else outcome.text
        return replace(returned, return_value=value, content=None)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Records the calls that a person has just denied, which no tool hook hears of."""
        *earlier, last = request_context.messages
        returns = (part for part in last.parts if isinstance(part, ToolReturnPart))
        denied = {part.tool_call_id for part in returns if part.outcome == "denied"}
        for part in (part for message in reversed(earlier) for part in message.parts):
            if not denied:
                break
            if isinstance(part, ToolCallPart) and part.tool_call_id in denied:
                denied.remove(part.tool_call_id)
                await self._framework.decline(ON_LOOP, part.tool_name, part.args or {})
        return request_context


def _decision(ctx: RunContext[Any]) -> str | None:
    if not ctx.tool_call_approved:
        return None
    metadata = ctx.tool_call_metadata if isinstance(ctx.tool_call_metadata, dict) else {}
    return str(metadata.get("decision", "approve"))


def _split(content: Any, media: list[Any]) -> str:
    """The text of `content`. Its images and files go to `media`."""
    items = content if isinstance(content, list) else [content]
    if not any(is_multi_modal_content(it) or isinstance(it, TextContent) for it in items):
        return as_text(content)
    media.extend(filter(is_multi_modal_content, items))
    others = (it for it in items if not is_multi_modal_content(it))
    return "\n".join(it.content if isinstance(it, TextContent) else as_text(it) for it in others)
