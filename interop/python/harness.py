"""Runs one scripted conversation in each framework, with and without a guard.

A script gets the tool results that the model has read so far, and gives its next calls. With none,
the model ends its run.
"""

import asyncio
from collections.abc import Callable
from typing import Any

import agents
import agents.testing
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from mcp_guardrails_kit import Gateway, openai_agents
from mcp_guardrails_kit import langchain as for_langchain
from mcp_guardrails_kit import pydantic_ai as for_pydantic

Script = Callable[[list[Any]], list[tuple[str, dict[str, Any]]]]
Person = Callable[[str], str]

OFFLINE = agents.RunConfig(tracing_disabled=True)


def in_turns(*turns: list[tuple[str, dict[str, Any]]]) -> Script:
    """Makes these calls, whatever it reads."""
    remaining = iter(turns)
    return lambda results: next(remaining, [])


class Conversation:
    def __init__(self, script: Script, person: Person) -> None:
        self._script, self._person = script, person
        self.results: list[Any] = []
        self.questions: list[str] = []

    def next_calls(self, results: list[Any]) -> list[tuple[str, dict[str, Any], str]]:
        self.results = results
        return [(*it, f"call-{len(results) + n}") for n, it in enumerate(self._script(results))]

    def ask(self, question: str) -> str:
        self.questions.append(question)
        assert len(self.questions) < 20, "the questions do not end"
        return self._person(question)


def openai_agent(talk: Conversation, tools: list[Any]) -> agents.Agent[Any]:
    def respond(call: agents.testing.ModelCall) -> Any:
        items: Any = [] if isinstance(call.input, str) else call.input
        outputs = [it["output"] for it in items if it.get("type") == "function_call_output"]
        calls = talk.next_calls(outputs)
        made = [agents.testing.function_call(name, it, call_id=id) for name, it, id in calls]
        return made or [agents.testing.assistant_message("Done.")]

    model = agents.testing.ScriptedModel([agents.testing.ModelStep.respond(respond)] * 20)
    tools = [agents.function_tool(it) if callable(it) else it for it in tools]
    return agents.Agent(name="desk", model=model, tools=tools)


def with_openai(talk: Conversation, tools: list[Any], gateway: Gateway | None, **how: Any) -> str:
    agent = openai_agent(talk, tools)
    if gateway:
        agent.tools = openai_agents.guard(gateway, agent.tools, **how)
    result = asyncio.run(agents.Runner.run(agent, "Go.", run_config=OFFLINE))
    while result.interruptions:
        state, interruption = result.to_state(), result.interruptions[0]
        question = openai_agents.question(interruption)
        decision = talk.ask(str(question))
        if decision == "deny":
            state.reject(interruption)
        else:
            if question and decision != "approve":
                question.answer(decision)
            state.approve(interruption)
        result = asyncio.run(agents.Runner.run(agent, state, run_config=OFFLINE))
    return str(result.final_output)


def with_pydantic(talk: Conversation, tools: list[Any], gateway: Gateway | None, **how: Any) -> str:
    def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        parts = [part for message in messages for part in message.parts]
        calls = talk.next_calls([it.content for it in parts if isinstance(it, ToolReturnPart)])
        made: list[Any] = [ToolCallPart(*call) for call in calls]
        return ModelResponse(made or [TextPart("Done.")])

    agent: pydantic_ai.Agent[None, Any] = pydantic_ai.Agent(
        FunctionModel(respond),
        tools=tools,
        capabilities=[for_pydantic.Guard(gateway, **how)] if gateway else [],
        output_type=[str, pydantic_ai.DeferredToolRequests],
    )
    result = asyncio.run(agent.run("Go."))
    while isinstance(result.output, pydantic_ai.DeferredToolRequests):
        answers = pydantic_ai.DeferredToolResults()
        for id in (call.tool_call_id for call in result.output.approvals):
            decision = talk.ask(result.output.metadata.get(id, {}).get("question", "None"))
            answers.approvals[id], answers.metadata[id] = decision != "deny", {"decision": decision}
        history = result.all_messages()
        result = asyncio.run(agent.run(message_history=history, deferred_tool_results=answers))
    return str(result.output)


class ChatModel(BaseChatModel):
    talk: Conversation

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *tools: Any, **options: Any) -> "ChatModel":
        return self

    def _generate(self, messages: list[BaseMessage], *rest: Any, **options: Any) -> ChatResult:
        calls = self.talk.next_calls([it.content for it in messages if isinstance(it, ToolMessage)])
        made = [{"name": name, "args": arguments, "id": id} for name, arguments, id in calls]
        reply = AIMessage("" if made else "Done.", tool_calls=made)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def with_langchain(
    talk: Conversation,
    tools: list[Any],
    gateway: Gateway | None,
    *,
    own_graph: bool = False,
    on_loop: bool = False,
    **how: Any,
) -> str:
    model, guard = ChatModel(talk=talk), for_langchain.Guard(gateway, **how) if gateway else None
    graph: Any
    if own_graph:
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", guard.tool_node(tools) if guard else ToolNode(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph = graph.add_conditional_edges("model", tools_condition).compile(InMemorySaver())
    else:
        middleware = [guard] if guard else []
        graph = create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())

    def step(given: Any) -> Any:
        thread = {"configurable": {"thread_id": "1"}}
        return asyncio.run(graph.ainvoke(given, thread)) if on_loop else graph.invoke(given, thread)

    result = step({"messages": [("user", "Go.")]})
    while "__interrupt__" in result:
        asked = result["__interrupt__"][0]
        result = step(for_langchain.answer(asked, talk.ask(asked.value["question"])))
    return str(result["messages"][-1].content)
