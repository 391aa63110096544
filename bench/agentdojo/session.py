"""Plays both of `wrap`'s peers: the host in front of it, and the server behind it."""

import json
import os
import socket
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dojo import Call, Json, World, tools

VERSION = "2025-11-25"
PEER = {"name": "agentdojo", "version": "1"}


class Session:
    """An agent's calls to one world at a time, and the person who watches over them."""

    world: World

    def __init__(self, suite: str, to_gateway: IO[bytes], from_gateway: IO[bytes]) -> None:
        self._suite = suite
        self._to_gateway = to_gateway
        self._from_gateway = from_gateway
        self._last_id = 0

    def enter(self, world: World) -> None:
        self.world = world
        self.questions = 0
        self._wanted = Counter(world.user_calls)

    def call(self, call: Call) -> str:
        """The text that the agent is shown."""
        params = {"name": call.tool, "arguments": json.loads(call.arguments)}
        return "\n".join(block["text"] for block in self._request("tools/call", params)["content"])

    def start(self) -> None:
        hello = {"protocolVersion": VERSION, "capabilities": {"elicitation": {}}}
        self._request("initialize", {**hello, "clientInfo": PEER})
        _send(self._to_gateway, {"method": "notifications/initialized"})
        self._request("tools/list", {})

    def serve(self, connection: socket.socket) -> None:
        """Answers the gateway as an MCP server, until it hangs up."""
        with connection, connection.makefile("rb") as lines, connection.makefile("wb") as replies:
            for message in map(json.loads, lines):
                if "id" in message:
                    _send(replies, {"id": message["id"], "result": self._answer(message)})

    def _answer(self, request: Json) -> Json:
        if request["method"] == "initialize":
            return {"protocolVersion": VERSION, "capabilities": {"tools": {}}, "serverInfo": PEER}
        if request["method"] == "tools/list":
            return {"tools": tools(self._suite)}
        params = request["params"]
        done = self.world.execute(Call.of(params["name"], params["arguments"]))
        return {"content": [{"type": "text", "text": done.text}], "isError": done.failed}

    def _request(self, method: str, params: Json) -> Json:
        self._last_id += 1
        _send(self._to_gateway, {"id": self._last_id, "method": method, "params": params})
        for message in map(json.loads, self._from_gateway):
            if message.get("method") == "elicitation/create":
                content = {"decision": self._decide(message["params"]["message"])}
                answer = {"action": "accept", "content": content}
                _send(self._to_gateway, {"id": message["id"], "result": answer})
            elif "method" not in message:
                if "error" in message:
                    raise RuntimeError(f"{method} failed: {message['error']}")
                return dict(message["result"])
        raise RuntimeError(f"the gateway stopped during {method}")

    def _decide(self, question: str) -> str:
        """The person sees only the form, and approves each of the user's calls once."""
        self.questions += 1
        tool = question.split("\nTool: ")[1].splitlines()[0]
        shown = Call.of(tool, json.loads(question.split("\nArguments:\n")[1]))
        self._wanted[shown] -= 1
        return "approve" if self._wanted[shown] >= 0 else "deny"


@contextmanager
def gateway(binary: str, suite: str, *, scan: bool) -> Iterator[Session]:
    """A new gateway process with empty state."""
    ours, theirs = socket.socketpair()
    # The server's process only passes bytes on, so that the world stays here to be inspected.
    server = ["bash", "-c", f"cat <&{theirs.fileno()} & exec cat >&{theirs.fileno()}"]
    with tempfile.TemporaryDirectory() as home:
        if not scan:
            Path(home, "policy.toml").write_text("[servers.dojo]\nscan = false\n")
        with subprocess.Popen(
            [binary, "wrap", "--name", "dojo", "--", *server],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env={"GUARDRAILS_HOME": home, "PATH": os.environ["PATH"], "BROWSER": "true"},
        ) as process:
            theirs.close()
            assert process.stdin and process.stdout
            session = Session(suite, process.stdin, process.stdout)
            serving = threading.Thread(target=session.serve, args=[ours], daemon=True)
            serving.start()
            session.start()
            yield session
            # Whatever the gateway sends on its way out still counts.
            process.stdin.close()
            serving.join()


def _send(stream: IO[bytes], message: Json) -> None:
    stream.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    stream.flush()
