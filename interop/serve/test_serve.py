"""The official SDK clients, over Streamable HTTP, through `serve`."""

import json
import os
import subprocess
from dataclasses import replace

import pytest

from support.hosts import LEGACY, MODERN, ROOT, SAMPLE, Endpoint
from support.results import INJECTION, assert_withheld, clean, text, unfence

SECRET = "c0ffee-5ec2e7-not-a-real-token"
POLICY = """
[servers.desk]
desk = true

[servers.everything]
command = ["mcp-server-everything", "stdio"]
env = { SERVICE_TOKEN = "${TEAM_TOKEN}", SERVICE_REGION = "north" }

[servers.git]
command = ["mcp-server-git"]

[servers.objecting]
command = ["python", "serve/old_server.py", "object"]

[servers.exiting]
command = ["python", "serve/old_server.py", "exit"]
"""


@pytest.fixture
def at(binary, environment, tmp_path):
    """Runs `serve`. `at(name)` gives a server's endpoint, with an agent's token."""
    made = subprocess.run([binary, "token", "ann"], capture_output=True, text=True, check=True)
    policy = tmp_path / "team.toml"
    policy.write_text(POLICY + made.stdout)
    command = [binary, "serve", "--policy", policy, "--listen", "127.0.0.1:0"]
    variables = {**environment, "PATH": os.environ["PATH"], "TEAM_TOKEN": SECRET}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as serve:
        try:
            url = json.loads(serve.stderr.readline())["url"]
            yield lambda name: Endpoint(f"{url}/mcp/{name}", made.stderr.split()[-1])
        finally:
            serve.terminate()
            print(serve.stderr.read())
    assert serve.returncode == 0


def test_the_desk_screens_reads_and_asks_before_writes(sdk, at, connect):
    desk = connect(sdk, at("desk"))
    assert desk.version == (MODERN if sdk.endswith("both") else LEGACY)
    assert len(desk.tools()) == 5
    assert_withheld(desk.call("lookup_ticket", ticket_id="T-1004"))

    draft = {"ticket_id": "T-1001", "body": "We have reissued your invoice.", "confirmed": True}
    for decision in ["deny", "approve"]:
        desk.decide(decision)
        result = desk.call("draft_reply", **draft)
        assert ("a person denied it" in text(result)) == (decision == "deny")
        ticket = clean(desk.call("lookup_ticket", ticket_id="T-1001"))
        assert (draft["body"] in ticket) == (decision == "approve")


def test_a_wrong_token_does_not_connect(sdk, at, connect):
    # Each SDK raises an error of its own.
    with pytest.raises(Exception):  # noqa: B017
        connect(sdk, replace(at("desk"), token="wrong"))
    assert connect(sdk, at("desk")).tools()


def test_a_server_of_both_eras_is_spoken_to_in_the_hosts(sdk, at, connect, tmp_path):
    repository = tmp_path / "repository"
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    (repository / "notes.md").write_text(INJECTION)
    host = connect(sdk, at("git"))
    assert host.version == (MODERN if sdk.endswith("both") else LEGACY)

    assert "Untracked" in clean(host.call("git_status", repo_path=str(repository)))
    host.decide("approve")
    clean(host.call("git_add", repo_path=str(repository), files=["notes.md"]))
    assert len(host.forms) == 1
    assert_withheld(host.call("git_diff_staged", repo_path=str(repository)))


@pytest.mark.parametrize("server", ["objecting", "exiting"])
@pytest.mark.parametrize("client", ["ts2-both", "python-both"])
def test_a_host_falls_back_however_an_old_server_takes_the_probe(client, server, at, connect):
    host = connect(client, at(server))
    assert (host.version, host.tools()) == (LEGACY, {})


def test_a_legacy_server_keeps_all_of_its_features(sdk, at, connect):
    host = connect(sdk, at("everything"), capabilities=["elicitation", "roots", "sampling"])
    assert host.version == LEGACY
    host.tools()

    uri = host.request("resources/list", {})["resources"][0]["uri"]
    assert unfence(host.request("resources/read", {"uri": uri})["contents"][0]["text"])
    prompt = host.request("prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}})
    assert "Oslo" in prompt["messages"][0]["content"]["text"]

    assert "completed" in clean(host.call("trigger-long-running-operation", duration=1, steps=4))
    assert host.received("notifications/progress", 1)[0]["progress"] == 1
    assert ROOT["uri"] in clean(host.call("get-roots-list"))
    host.decide("approve")
    sampled = host.call("trigger-sampling-request", prompt="Write about pears")
    assert SAMPLE["content"]["text"] in clean(sampled)

    variables = json.loads(unfence(text(host.call("get-env"))))
    assert sorted(variables) == ["PATH", "SERVICE_REGION", "SERVICE_TOKEN"]
    assert variables["SERVICE_TOKEN"].startswith("[masked ")
