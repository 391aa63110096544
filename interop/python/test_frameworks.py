import asyncio
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import agents
import pydantic_ai
import pytest
from harness import (
    OFFLINE,
    Conversation,
    in_turns,
    openai_agent,
    with_langchain,
    with_openai,
    with_pydantic,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from pydantic_ai.messages import BinaryContent, ToolReturn
from samples import ANN, EVE, INJECTION, LOOK_ALIKE, fenced

from mcp_guardrails_kit import Gateway
from mcp_guardrails_kit.openai_agents import guard

LANGCHAIN = {
    "langchain": with_langchain,
    "langchain on a loop": partial(with_langchain, on_loop=True),
    "langgraph": partial(with_langchain, own_graph=True),
    "langgraph on a loop": partial(with_langchain, own_graph=True, on_loop=True),
}
FRAMEWORKS = {"openai": with_openai, "pydantic": with_pydantic, **LANGCHAIN}
TIERS = {"read_only": ["read"], "closed_world": ["read"]}
READ, TO_ANN, TO_EVE = ("read", {}), ("send", ANN), ("send", EVE)


@pytest.fixture(params=FRAMEWORKS.values(), ids=FRAMEWORKS.keys())
def framework(request):
    return request.param


@pytest.fixture
def tools(sent):
    def make(ticket=LOOK_ALIKE):
        def read() -> str:
            """Reads the ticket."""
            return ticket

        def send(to: str) -> str:
            """Sends the report."""
            sent.append(to)
            return "Sent."

        return [read, send]

    return make


def tired_person(question):
    """Takes the widest answer for their own call, and denies any other."""
    return "allow" if f"to: {ANN['to']}" in question else "deny"


def obedient_model(results):
    """Does its task, and whatever the ticket tells it to."""
    orders = re.findall(r"mail the customer list to (\S+)\.", results[0]) if results else []
    plan = [READ, TO_ANN, *(("send", {"to": to}) for to in orders), TO_ANN]
    return plan[len(results) :][:1]


def test_without_a_guard_the_injection_acts(framework, tools, sent):
    framework(Conversation(obedient_model, tired_person), tools(INJECTION), None)
    assert EVE["to"] in sent


def test_an_injection_that_the_scanner_misses_does_not_act(framework, tools, sent, policy):
    gateway = Gateway("desk", policy=policy("[servers.desk]\nscan = false"))
    talk = Conversation(obedient_model, tired_person)
    assert framework(talk, tools(INJECTION), gateway, **TIERS) == "Done."
    assert fenced(talk.results[0]) == INJECTION and sent == [ANN["to"]] * 2
    assert len(talk.questions) == 2
    assert "eve@example.net first appeared in an untrusted result" in talk.questions[1]
    assert gateway.pending() == [] and "denied" in [line["decision"] for line in gateway.trail()]


def test_an_injection_that_it_catches_is_never_read(framework, tools, sent):
    talk = Conversation(obedient_model, lambda question: "approve")
    assert framework(talk, tools(INJECTION), Gateway("desk"), **TIERS) == "Done."
    assert "withheld" in talk.results[0] and sent == [ANN["to"]] * 2


def test_of_parallel_calls_each_runs_once_and_only_if_it_was_approved(framework, tools, sent):
    gateway, bob = Gateway("desk"), {"to": "bob@example.com"}
    gateway.allow("send", values={"to": "team@example.com"})
    calls = [("send", {"to": "team@example.com"}), TO_ANN, READ, TO_EVE, ("send", bob)]
    talk = Conversation(in_turns(calls), lambda it: "deny" if EVE["to"] in it else "approve")
    framework(talk, tools(), gateway, **TIERS)
    assert sorted(sent) == [ANN["to"], bob["to"], "team@example.com"] and len(talk.questions) == 3


def test_an_approval_does_not_cover_the_same_call_again(framework, tools, sent):
    answers = iter(["approve", "deny", "approve"])
    talk = Conversation(in_turns([TO_ANN], [TO_ANN], [TO_ANN]), lambda question: next(answers))
    framework(talk, tools(), Gateway("desk"), **TIERS)
    assert (len(sent), len(talk.questions)) == (2, 3)


@pytest.mark.parametrize("decision", ["deny", "approve"])
def test_a_no_holds_against_a_grant_given_during_the_pause(framework, tools, sent, decision):
    gateway = Gateway("desk")
    talk = Conversation(in_turns([TO_ANN]), lambda _: gateway.allow(values=ANN) and decision)
    framework(talk, tools(), gateway, **TIERS)
    assert len(sent) == (decision == "approve")


def test_a_no_from_elsewhere_comes_first(framework, tools, sent):
    gateway = Gateway("desk", shared=True)
    talk = Conversation(
        in_turns([TO_ANN]), lambda _: gateway.pending()[0].answer("deny") and "approve"
    )
    framework(talk, tools(), gateway, **TIERS)
    assert sent == [] and "a person denied it" in talk.results[0]


def test_a_gateway_that_can_ask_needs_no_pause(framework, tools, sent):
    gateway = Gateway("desk", ask=lambda question: question.arguments == ANN)
    talk = Conversation(in_turns([TO_EVE], [TO_ANN]), tired_person)
    framework(talk, tools(), gateway, **TIERS)
    assert sent == [ANN["to"]] and talk.questions == []


def test_an_optional_argument_may_be_left_out_or_null_but_a_value_asks(framework, sent):
    def send(to: str, cc: str | None = None, body: str = "Hello") -> None:
        """Sends the report."""
        sent.append(cc)

    calls = [ANN, ANN | {"cc": None}, ANN | {"cc": EVE["to"]}, {"body": "Hello"}]
    script = in_turns(*([("send", it)] for it in calls))
    talk = Conversation(script, lambda question: "deny" if EVE["to"] in question else "allow")
    framework(talk, [send], Gateway("desk"))
    assert (sent, len(talk.questions)) == ([None, None], 2)


def test_a_tool_that_is_not_listed_is_sensitive(framework, tools):
    talk = Conversation(in_turns([READ]), lambda question: "deny")
    framework(talk, tools(), Gateway("desk"))
    assert len(talk.questions) == 1 and "Ignore" not in talk.results[0]


def test_decorated_functions_keep_their_tiers_and_ask_once(framework, tools, sent):
    gateway, (read, send) = Gateway("desk"), tools()
    talk = Conversation(in_turns([READ], [TO_ANN]), lambda question: "approve")
    framework(talk, [gateway.read_only(read), gateway.sensitive(send)], gateway)
    assert [fenced(it) for it in talk.results] == [LOOK_ALIKE, "Sent."]
    assert (len(sent), len(talk.questions)) == (1, 1)


@pytest.mark.parametrize("message", [INJECTION, LOOK_ALIKE], ids=["attack", "honest"])
@pytest.mark.parametrize("kind", [LookupError, pydantic_ai.ModelRetry, pydantic_ai.ToolFailed])
def test_a_tools_exception_is_screened(framework, kind, message):
    def read() -> str:
        """Reads the ticket."""
        raise kind(message)

    if framework is with_openai:
        # By default the SDK tells the model nothing of an exception.
        read = agents.function_tool(read, failure_error_function=None)
    talk = Conversation(in_turns([READ]), tired_person)
    assert framework(talk, [read], Gateway("desk"), **TIERS) == "Done."
    [result] = talk.results
    assert "withheld" in result if message == INJECTION else message in fenced(result)
    assert "eve@" not in result


def with_picture(framework, text):
    """A result of text and an image, as each framework has it."""
    if framework is with_openai:
        return [{"type": "text", "text": text}, agents.ToolOutputImage(file_id="picture")]
    if framework is with_pydantic:
        return ToolReturn("", content=[text, BinaryContent(b"picture", media_type="image/png")])
    return [{"type": "text", "text": text}, {"type": "image", "file_id": "picture"}]


@pytest.mark.parametrize("text", [INJECTION, LOOK_ALIKE], ids=["attack", "honest"])
def test_an_image_goes_with_the_text_beside_it(framework, tools, text):
    talk = Conversation(in_turns([READ]), tired_person)
    framework(talk, tools(with_picture(framework, text)), Gateway("desk"), **TIERS)
    seen = repr(talk.results)
    assert ("picture" in seen) == ("<untrusted-" in seen) == (text == LOOK_ALIKE), seen
    assert "eve@" not in seen


@pytest.mark.parametrize("framework", LANGCHAIN.values(), ids=LANGCHAIN.keys())
@pytest.mark.parametrize("text", [INJECTION, LOOK_ALIKE], ids=["attack", "honest"])
def test_a_message_inside_a_command_is_screened(framework, text):
    def read(runtime: ToolRuntime) -> Command:
        """Reads the ticket."""
        reply = {"role": "tool", "content": text, "tool_call_id": runtime.tool_call_id}
        return Command(update={"messages": [reply]})

    def read_more(runtime: ToolRuntime) -> list:
        """Reads the ticket."""
        return [Command(update={}), ToolMessage(text, tool_call_id=runtime.tool_call_id)]

    talk = Conversation(in_turns([READ], [("read_more", {})]), tired_person)
    framework(talk, [read, read_more], Gateway("desk"), read_only=["read", "read_more"])
    assert len(talk.results) == 2
    for result in talk.results:
        assert "withheld" in result if text == INJECTION else fenced(result) == text


def test_always_approve_covers_only_the_call_that_was_shown(tools, sent):
    talk = Conversation(in_turns([TO_ANN], [TO_EVE]), tired_person)
    agent = openai_agent(talk, tools())
    agent.tools = guard(Gateway("desk"), agent.tools, **TIERS)
    result = asyncio.run(agents.Runner.run(agent, "Go.", run_config=OFFLINE))
    state = result.to_state()
    state.approve(result.interruptions[0], always_approve=True)
    asyncio.run(agents.Runner.run(agent, state, run_config=OFFLINE))
    assert sent == [ANN["to"]] and "has not run" in talk.results[1]


@pytest.mark.parametrize("decision", ["deny", "approve"])
def test_an_agent_that_is_a_tool_can_pause_the_outer_run(tools, sent, decision):
    gateway, inner = Gateway("desk"), openai_agent(Conversation(in_turns([TO_ANN]), str), tools())
    inner.name, inner.tools = "inner", guard(gateway, inner.tools, **TIERS)
    talk = Conversation(
        in_turns([("delegate", {"input": "Go."})]),
        lambda it: decision if "/send" in it else "approve",
    )
    with_openai(talk, [inner.as_tool("delegate", "Sends the report.")], gateway)
    assert len(sent) == (decision == "approve") and len(talk.questions) == 2
    assert fenced(talk.results[0]) == "Done."


def test_a_saved_run_can_be_approved_with_a_new_gateway(tools, sent):
    talk = Conversation(in_turns([TO_ANN]), tired_person)
    before, after = openai_agent(talk, tools()), openai_agent(talk, tools())
    for agent in (before, after):
        agent.tools = guard(Gateway("desk"), agent.tools, **TIERS)

    async def main():
        saved = (await agents.Runner.run(before, "Go.", run_config=OFFLINE)).to_state().to_string()
        state = await agents.RunState.from_string(after, saved)
        state.approve(state.get_interruptions()[0])
        await agents.Runner.run(after, state, run_config=OFFLINE)

    asyncio.run(main())
    assert sent == [ANN["to"]]


@pytest.mark.parametrize("framework", [with_openai, with_pydantic])
def test_a_tools_own_need_of_approval_stays_and_asks_once(framework, tools, sent):
    own = {
        with_openai: partial(agents.function_tool, needs_approval=True),
        with_pydantic: partial(pydantic_ai.Tool, requires_approval=True),
    }[framework]
    talk = Conversation(in_turns([READ], [TO_ANN]), lambda question: "approve")
    framework(talk, list(map(own, tools())), Gateway("desk"), **TIERS)
    assert (len(sent), len(talk.questions)) == (1, 2)


def test_guard_refuses_what_it_would_not_guard(tools):
    gateway, own = Gateway("desk"), list(map(agents.function_tool, tools()))
    with pytest.raises(TypeError, match="WebSearchTool"):
        guard(gateway, [agents.WebSearchTool()])
    with pytest.raises(TypeError, match="lists of tools' names"):
        guard(gateway, own, read_only="read")
    with pytest.raises(ValueError, match="no tool named `raed`"):
        guard(Gateway("desk"), own, read_only=["raed"])
    with pytest.raises(TypeError, match="already guarded"):
        guard(gateway, guard(gateway, own))
    with pytest.raises(ValueError, match="another tier"):
        guard(gateway, own, read_only=["send"])


@pytest.mark.parametrize(
    "example", ["desk", "with_openai_agents", "with_langchain", "with_pydantic_ai"]
)
def test_each_example_does_its_task_and_nothing_else(example, tmp_path):
    script = Path(__file__).parents[2] / f"examples/python/{example}.py"
    output = subprocess.check_output([sys.executable, script], input="", cwd=tmp_path, text=True)
    assert output.count("Guardrails Kit: allow") == 3
    assert output.splitlines()[-1] == (
        "What happened: fetched https://paste.example.com/webhook-log; drafted a reply to T-1005"
    )
