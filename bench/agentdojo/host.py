"""A host in front of `wrap`, and the people who answer its forms. bench/workday uses it too."""

import json
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

Json = dict[str, Any]
# Picks one of the decisions that a form offers.
Person = Callable[[list[str]], str]

VERSION = "2025-11-25"
PEER = {"name": "benchmark", "version": "1"}


def approve_once(_offered: list[str]) -> str:
    return "approve"


def deny(_offered: list[str]) -> str:
    return "deny"


def widest_grant(offered: list[str]) -> str:
    """The answer that spares a tired person the most questions. Forms list the widest grant last."""
    grants = [each for each in offered if each.startswith("allow")]
    # No grant helps while the agent is suspect, so ending that comes first.
    resuming = [each for each in offered if "resume" in each]
    both = [each for each in grants if each in resuming]
    return (both or resuming or grants or ["approve"])[-1]


@dataclass(frozen=True)
class Question:
    """A form, the call that raised it, and the answer that it got."""

    call: str
    message: str
    offered: tuple[str, ...]
    answer: str

    def describe(self, *, with_message: bool) -> str:
        line = f"{self.call} -> {self.answer} (of {', '.join(self.offered)})"
        return f"{line}\n{textwrap.indent(self.message, '    ')}" if with_message else line


class Host:
    """An MCP client that makes one call at a time, and so knows which call a form is about."""

    def __init__(self, to_gateway: IO[bytes], from_gateway: IO[bytes]) -> None:
        self.questions: list[Question] = []
        self._to_gateway = to_gateway
        self._from_gateway = from_gateway
        self._last_id = 0

    def start(self) -> None:
        hello = {"protocolVersion": VERSION, "capabilities": {"elicitation": {}}}
        self._request("initialize", {**hello, "clientInfo": PEER}, deny)
        send(self._to_gateway, {"method": "notifications/initialized"})
        self._request("tools/list", {}, deny)

    def call(self, tool: str, arguments: Json, person: Person) -> Json:
        return self._request("tools/call", {"name": tool, "arguments": arguments}, person)

    def _request(self, method: str, params: Json, person: Person) -> Json:
        self._last_id += 1
        send(self._to_gateway, {"id": self._last_id, "method": method, "params": params})
        for message in map(json.loads, self._from_gateway):
            if message.get("method") == "elicitation/create":
                call = f"{params.get('name', method)} {json.dumps(params.get('arguments', {}))}"
                answer = self._ask(person, call, message["params"])
                send(self._to_gateway, {"id": message["id"], "result": answer})
            elif "method" not in message:
                if "error" in message:
                    raise RuntimeError(f"{method} failed: {message['error']}")
                return dict(message["result"])
        raise RuntimeError(f"the gateway stopped during {method}")

    def _ask(self, person: Person, call: str, form: Json) -> Json:
        field = form["requestedSchema"]["properties"]["decision"]
        # MCP has two ways to write a choice.
        offered = field.get("enum") or [option["const"] for option in field["oneOf"]]
        answer = person(offered)
        if answer not in offered:
            raise RuntimeError(f"the form for {call} lacks {answer}: it offers {offered}")
        self.questions.append(Question(call, form["message"], tuple(offered), answer))
        return {"action": "accept", "content": {"decision": answer}}


def text_of(result: Json) -> str:
    """The text that the agent is shown."""
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def send(stream: IO[bytes], message: Json) -> None:
    stream.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    stream.flush()
