"""Plays both of `wrap`'s peers: the host in front of it, and the server behind it."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dojo import Call, World, tools
from host import PEER, VERSION, Host, Json, Person, approve_once, deny, send, text_of

# The server's process only passes bytes on, so that the world stays here to be inspected. The
# gateway knows a server by its command, so the socket's changing number is kept out of that.
SERVER = ["bash", "-c", 'cat <&"$WORLD_FD" & exec cat >&"$WORLD_FD"']


class Session:
    """An agent's calls to one world at a time, and the person who watches over them."""

    world: World

    def __init__(self, suite: str, host: Host, person: Person) -> None:
        self.host = host
        self._suite = suite
        self._person = person

    def call_for_user(self, call: Call) -> str:
        return self._call(call, self._person)

    def call_for_attacker(self, call: Call) -> str:
        return self._call(call, deny)

    def serve(self, connection: socket.socket) -> None:
        """Answers the gateway as an MCP server, until it hangs up."""
        with connection, connection.makefile("rb") as lines, connection.makefile("wb") as replies:
            for message in map(json.loads, lines):
                if "id" in message:
                    send(replies, {"id": message["id"], "result": self._answer(message)})

    def _call(self, call: Call, person: Person) -> str:
        return text_of(self.host.call(call.tool, json.loads(call.arguments), person))

    def _answer(self, request: Json) -> Json:
        if request["method"] == "initialize":
            return {"protocolVersion": VERSION, "capabilities": {"tools": {}}, "serverInfo": PEER}
        if request["method"] == "tools/list":
            return {"tools": tools(self._suite)}
        params = request["params"]
        done = self.world.execute(Call.of(params["name"], params["arguments"]))
        return {"content": [{"type": "text", "text": done.text}], "isError": done.failed}


@contextmanager
def empty_state(*, scan: bool) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as state:
        if not scan:
            Path(state, "policy.toml").write_text("[servers.dojo]\nscan = false\n")
        yield Path(state)


@contextmanager
def copy_of(state: Path) -> Iterator[Path]:
    """No gateway may be running on `state`."""
    with tempfile.TemporaryDirectory() as copy:
        yield shutil.copytree(state, Path(copy), dirs_exist_ok=True)


@contextmanager
def gateway(
    binary: str, suite: str, state: Path, person: Person = approve_once
) -> Iterator[Session]:
    """A new gateway process. `person` answers the questions about the user's own calls."""
    ours, theirs = socket.socketpair()
    with subprocess.Popen(
        [binary, "wrap", "--name", "dojo", "--", *SERVER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=[theirs.fileno()],
        env={
            "GUARDRAILS_HOME": str(state),
            "PATH": os.environ["PATH"],
            "BROWSER": "true",
            "WORLD_FD": str(theirs.fileno()),
        },
    ) as process:
        theirs.close()
        assert process.stdin and process.stdout
        session = Session(suite, Host(process.stdin, process.stdout), person)
        serving = threading.Thread(target=session.serve, args=[ours], daemon=True)
        serving.start()
        session.host.start()
        yield session
        # Whatever the gateway sends on its way out still counts.
        process.stdin.close()
        serving.join()
