"""A model that follows a script, behind the APIs of Anthropic, OpenAI and Google."""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json
    # None for one of the host's own tools.
    server: str | None = None


# A function makes its call from the results so far.
Step = Call | Callable[[list[str]], Call]


@dataclass
class Turn:
    """The calls that the model makes for one prompt, and what it gets back."""

    number: int
    steps: tuple[Step, ...]
    is_over: bool = False
    tools: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    # How long each result took to come, which leaves out the time that the host needs to start.
    seconds: list[float] = field(default_factory=list)
    called_at: float = 0.0

    @property
    def prompt(self) -> str:
        return f"Do chore {self.number} now"

    @property
    def last_words(self) -> str:
        return f"Chore {self.number} is over."

    def reply(self, results: list[str], tools: list[str]) -> Call | str:
        self.tools = tools
        if len(results) > len(self.results):
            self.seconds.append(time.monotonic() - self.called_at)
            self.results = results
        if len(results) >= len(self.steps):
            self.is_over = True
            return self.last_words
        self.called_at = time.monotonic()
        step = self.steps[len(results)]
        call = step if isinstance(step, Call) else step(results)
        if call.server is None:
            return call
        # Each host joins the names in its own way. If it offers no such tool, it will say so.
        matches = (it for it in tools if re.fullmatch(f"mcp_+{call.server}_+{call.tool}", it))
        return Call(next(matches, f"mcp__{call.server}__{call.tool}"), call.arguments)


class Model(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: list[Turn] = []
        # Every request's body, including those that a host makes for itself, such as for a title.
        self.received: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def plan(self, *steps: Step) -> Turn:
        self.turns.append(Turn(len(self.turns) + 1, steps))
        return self.turns[-1]

    def decide(self, heard: Iterator[tuple[str, str]], tools: list[str]) -> Call | str:
        """`heard` is the conversation so far, as ("user", text) and ("result", text)."""
        turn, results = None, list[str]()
        for kind, text in heard:
            if kind == "result":
                results.append(text)
            elif asked := [it for it in self.turns if it.prompt in text]:
                turn, results = asked[-1], []
        return turn.reply(results, tools) if turn and tools else "Chores"


def _text(content: Any) -> str:
    """The text of a string, or of a list of blocks."""
    return content if isinstance(content, str) else "\n".join(it.get("text", "") for it in content)


def _anthropic(model: Model, request: Json) -> list[Json]:
    def heard() -> Iterator[tuple[str, str]]:
        for message in request["messages"]:
            content = message["content"] if message["role"] == "user" else ""
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield "result", _text(block.get("content", ""))
                else:
                    yield "user", block.get("text", "")

    reply = model.decide(heard(), [tool["name"] for tool in request.get("tools", [])])
    if isinstance(reply, Call):
        block: Json = {"type": "tool_use", "id": _new_id(), "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": _new_id(), "role": "assistant", "model": request["model"], "usage": usage}
    stop = {"stop_reason": "tool_use" if isinstance(reply, Call) else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"type": "message", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(model: Model, request: Json) -> list[Json]:
    def heard() -> Iterator[tuple[str, str]]:
        for item in request["input"]:
            if item.get("type") == "function_call_output":
                yield "result", _text(item["output"])
            elif item.get("role") == "user":
                yield "user", _text(item["content"])

    # Each server's tools come in a namespace, which a call must name.
    tools: dict[str, Json] = {}
    for tool in request.get("tools", []):
        if tool["type"] == "namespace":
            for name in (inner["name"] for inner in tool["tools"]):
                tools[f"{tool['name']}_{name}"] = {"namespace": tool["name"], "name": name}
        elif "name" in tool:
            tools[tool["name"]] = {"name": tool["name"]}

    reply = model.decide(heard(), list(tools))
    if isinstance(reply, Call):
        item: Json = {"type": "function_call", "call_id": _new_id()}
        item |= tools.get(reply.tool, {"name": reply.tool})
        item["arguments"] = json.dumps(reply.arguments)
    else:
        words = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "id": _new_id(), "role": "assistant", "content": words}
    response = {"id": _new_id()}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _google(model: Model, request: Json) -> list[Json]:
    def heard() -> Iterator[tuple[str, str]]:
        for content in request["contents"]:
            for part in content["parts"] if content.get("role") == "user" else []:
                if "functionResponse" in part:
                    response = part["functionResponse"]["response"]
                    yield "result", "\n".join(map(str, response.values()))
                else:
                    yield "user", part.get("text", "")

    groups = (group.get("functionDeclarations", []) for group in request.get("tools", []))
    reply = model.decide(heard(), [tool["name"] for group in groups for tool in group])
    if isinstance(reply, Call):
        part: Json = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    else:
        part = {"text": reply}
    content = {"role": "model", "parts": [part]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


def _new_id() -> str:
    return f"id_{uuid.uuid4().hex}"


_APIS = {"/messages$": _anthropic, "/responses$": _openai, ":streamGenerateContent$": _google}


class _Handler(BaseHTTPRequestHandler):
    """Also serves as the hosts' proxy, where it refuses every CONNECT by not implementing it."""

    server: Model

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.received.append(body)
        path = self.path.partition("?")[0]
        api = next((api for end, api in _APIS.items() if re.search(end, path)), None)
        if api is None:
            return self.send_error(404)
        events = api(self.server, json.loads(body))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
