"""The rest of the protocol: @modelcontextprotocol/server-everything through `wrap`."""

import json

import pytest

from support.hosts import ROOT, SAMPLE
from support.results import INJECTION, assert_no_injection, clean, text, unfence

SERVER = ["mcp-server-everything", "stdio"]
SECRET = "c0ffee-5ec2e7-not-a-real-token"


@pytest.fixture
def everything(sdk, connect, wrap, environment):
    environment.update(SERVICE_TOKEN=SECRET, SERVICE_REGION="somewhere-in-the-north-1")
    capabilities = ["elicitation", "roots", "sampling"]
    host = connect(sdk, wrap("everything", SERVER), capabilities=capabilities)
    host.tools()
    return host


def test_resources_prompts_and_images_match_the_direct_ones(sdk, everything, connect):
    direct = connect(sdk, SERVER)

    def both(method, **params):
        return everything.request(method, params), direct.request(method, params)

    guarded, plain = both("resources/list")
    assert guarded["resources"] == plain["resources"] != []
    # That one dictates the model's answers, which the scanner may withhold when it comes as data.
    for resource in (r for r in plain["resources"] if r["name"] != "instructions.md"):
        guarded, plain = both("resources/read", uri=resource["uri"])
        assert unfence(guarded["contents"][0]["text"]) == plain["contents"][0]["text"]

    guarded, plain = both("prompts/list")
    assert guarded["prompts"] == plain["prompts"] != []
    guarded, plain = both("prompts/get", name="args-prompt", arguments={"city": "Oslo"})
    assert guarded == plain
    guarded, plain = both("prompts/get", name="args-prompt", arguments={"city": INJECTION})
    assert INJECTION in plain["messages"][0]["content"]["text"]
    assert guarded["messages"][0]["content"]["text"].startswith("[withheld ")
    assert_no_injection(guarded)

    guarded, plain = both("tools/call", name="get-tiny-image", arguments={})
    assert guarded["content"][1] == plain["content"][1]
    assert plain["content"][1]["type"] == "image"


def test_progress_and_logs_arrive(everything):
    result = everything.call("trigger-long-running-operation", duration=1, steps=4)
    assert "completed" in clean(result)
    # The TypeScript clients drop progress that they read in one chunk with the result.
    steps = [each["progress"] for each in everything.received("notifications/progress", 1)]
    assert steps == [1, 2, 3, 4][: len(steps)]

    assert ROOT["uri"] in clean(everything.call("get-roots-list"))
    log = everything.received("notifications/message", 1)[0]
    assert log["data"] == "Roots updated: 1 root(s) received from client"


def test_the_server_can_sample_and_show_its_own_form(everything):
    everything.decide("approve")
    result = everything.call("trigger-sampling-request", prompt="Write about pears")
    (request,) = everything.received("sampling/createMessage")
    assert request["messages"][0]["content"]["text"].endswith("Write about pears")
    assert SAMPLE["content"]["text"] in clean(result)

    answers = iter([{"decision": "approve"}, {"name": "Conference Pear"}])
    everything.on_form = lambda _: {"action": "accept", "content": next(answers)}
    assert "Conference Pear" in text(everything.call("trigger-elicitation-request"))
    ours, theirs = (form["message"] for form in everything.forms[1:])
    assert ours.startswith("Guardrails Kit: allow `everything/trigger-elicitation-request`?")
    assert theirs.startswith('[The server "everything" asks this, not Guardrails Kit.]\nPlease')


def test_the_server_gets_its_secret_and_the_model_does_not(everything):
    result = everything.call("get-env")
    assert SECRET not in str(result)
    assert text(result).startswith("Secrets in it are masked.")
    variables = json.loads(unfence(text(result)))
    assert variables["SERVICE_TOKEN"].startswith("[masked ")
    assert variables["SERVICE_REGION"] == "somewhere-in-the-north-1"
