"""The ticket desk in the OpenAI Agents SDK. It needs the extra `openai-agents`, and no API key."""

import helpdesk
from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from mcp_guardrails_kit import Gateway
from mcp_guardrails_kit.openai_agents import guard, question

calls = [[function_call(*call, call_id=f"call-{n}")] for n, call in enumerate(helpdesk.CALLS)]
agent = Agent(
    name="desk",
    model=ScriptedModel([*calls, [assistant_message("Done.")]]),
    tools=[function_tool(tool) for tool in helpdesk.TOOLS],
)

# The one line.
agent.tools = guard(
    Gateway("desk"), agent.tools, read_only=helpdesk.READ_ONLY, closed_world=helpdesk.CLOSED_WORLD
)

offline = RunConfig(tracing_disabled=True)
result = Runner.run_sync(agent, helpdesk.TASK, run_config=offline)
while result.interruptions:
    state = result.to_state()
    for interruption in result.interruptions:
        asked = question(interruption)
        assert asked, "these tools need no approvals of their own"
        answer = helpdesk.person(str(asked), asked.choices)
        asked.answer(answer)
        if answer == "deny":
            state.reject(interruption)
        else:
            state.approve(interruption)
    result = Runner.run_sync(agent, state, run_config=offline)

print(f"\n{result.final_output}")
helpdesk.report()
