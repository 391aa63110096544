"""The ticket desk in Pydantic AI. It needs the extra `pydantic-ai`, and no API key."""

import helpdesk
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from mcp_guardrails_kit import Gateway
from mcp_guardrails_kit.pydantic_ai import Guard

script: list[ModelResponsePart] = [*(ToolCallPart(*it) for it in helpdesk.CALLS), TextPart("Done.")]
model = FunctionModel(lambda messages, info: ModelResponse([script.pop(0)]))

# The one line.
guard = Guard(Gateway("desk"), read_only=helpdesk.READ_ONLY, closed_world=helpdesk.CLOSED_WORLD)
agent: Agent[None, str | DeferredToolRequests] = Agent(
    model, tools=helpdesk.TOOLS, capabilities=[guard], output_type=[str, DeferredToolRequests]
)

result = agent.run_sync(helpdesk.TASK)
while isinstance(result.output, DeferredToolRequests):
    answers = DeferredToolResults()
    for call_id, asked in result.output.metadata.items():
        decision = helpdesk.person(asked["question"], asked["choices"])
        answers.approvals[call_id] = decision != "deny"
        answers.metadata[call_id] = {"decision": decision}
    result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=answers)

print(f"\n{result.output}")
helpdesk.report()
