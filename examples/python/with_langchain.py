"""The ticket desk in LangChain. It needs the extra `langchain`, and no API key."""

from typing import Any

import helpdesk
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from mcp_guardrails_kit import Gateway
from mcp_guardrails_kit.langchain import Guard, answer


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *tools: Any, **options: Any) -> "ScriptedModel":
        return self


calls = [
    AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": f"call-{n}"}])
    for n, (tool, arguments) in enumerate(helpdesk.CALLS)
]
model = ScriptedModel(messages=iter([*calls, AIMessage("Done.")]))

# The one line.
guard = Guard(Gateway("desk"), read_only=helpdesk.READ_ONLY, closed_world=helpdesk.CLOSED_WORLD)
agent = create_agent(model, helpdesk.TOOLS, middleware=[guard], checkpointer=InMemorySaver())

thread: RunnableConfig = {"configurable": {"thread_id": "1"}}
result = agent.invoke({"messages": [{"role": "user", "content": helpdesk.TASK}]}, thread)
while "__interrupt__" in result:
    asked = result["__interrupt__"][0]
    decision = helpdesk.person(asked.value["question"], asked.value["choices"])
    result = agent.invoke(answer(asked, decision), thread)

print(f"\n{result['messages'][-1].content}")
helpdesk.report()
