"""One blocking interface over the official SDK clients, so that a scenario is written once."""

import json
import subprocess
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel

Json = dict[str, Any]
Request = Callable[[str, Json], Json]

LEGACY, MODERN = "2025-11-25", "2026-07-28"
# A `-both` client tries the modern era and falls back; the others speak only the legacy one.
HOSTS = ["ts1-legacy", "ts2-legacy", "ts2-both", "python-legacy", "python-both"]
ROOT = {"uri": "file:///projects/orchard", "name": "Orchard"}
SAMPLE = {"role": "assistant", "model": "fixed", "content": {"type": "text", "text": "A haiku."}}
PATIENCE_SECONDS = 120


class RequestError(Exception):
    """The SDK raised an error in place of a result."""


@dataclass
class Endpoint:
    """A Streamable HTTP server, and the bearer token to send it."""

    url: str
    token: str


class Host:
    """An SDK client connected to a command or an endpoint, and the person who answers its forms."""

    def __init__(
        self,
        sdk: str,
        server: Sequence[str] | Endpoint,
        environment: Mapping[str, str],
        capabilities: Sequence[str] = ("elicitation",),
    ) -> None:
        self.sdk = sdk
        self.server = server
        self.environment = dict(environment)
        self.capabilities = list(capabilities)
        self.version = ""
        # Replaced by a test. A form that nobody expected is declined.
        self.on_form: Callable[[Json], Json] = lambda form: {"action": "decline"}
        self._received: list[tuple[str, Json]] = []
        self._arrival = threading.Condition()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        client = _python if self.sdk.startswith("python") else _typescript
        self.request: Request = self._stack.enter_context(client(self))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.request("tools/list", {})["tools"]}

    def call(self, tool: str, /, **arguments: object) -> Json:
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def decide(self, decision: str, before: Callable[[], object] = lambda: None) -> None:
        """From now on answers the gateway's forms with `decision`, after running `before`."""

        def answer(_form: Json) -> Json:
            before()
            return {"action": "accept", "content": {"decision": decision}}

        self.on_form = answer

    @property
    def forms(self) -> list[Json]:
        return self.received("elicitation/create")

    def received(self, method: str, at_least: int = 0) -> list[Json]:
        """The parameters of the server's requests or notifications of one kind."""

        def matching() -> list[Json]:
            return [params for name, params in self._received if name == method]

        with self._arrival:
            arrived = self._arrival.wait_for(lambda: len(matching()) >= at_least, PATIENCE_SECONDS)
            assert arrived, f"expected {at_least} of {method}, got {self._received}"
            return matching()

    def handle(self, method: str, params: Json) -> Json:
        """Records what the server sent, and answers it if it is a request."""
        with self._arrival:
            self._received.append((method, params))
            self._arrival.notify_all()
        if method == "elicitation/create":
            return self.on_form(params)
        answers: dict[str, Json] = {
            "roots/list": {"roots": [ROOT]},
            "sampling/createMessage": SAMPLE,
        }
        return answers.get(method, {})


@contextmanager
def _typescript(host: Host) -> Iterator[Request]:
    """Runs the client in bridge.mjs, which has the line protocol."""
    setup = {
        "sdk": host.sdk,
        "server": asdict(host.server) if isinstance(host.server, Endpoint) else list(host.server),
        "env": host.environment,
        "capabilities": host.capabilities,
    }
    command = ["node", str(Path(__file__).with_name("bridge.mjs")), json.dumps(setup)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as bridge:
        replies: SimpleQueue[Json] = SimpleQueue()

        def send(message: Json) -> None:
            assert bridge.stdin
            bridge.stdin.write(json.dumps(message) + "\n")
            bridge.stdin.flush()

        def read() -> None:
            try:
                for message in map(json.loads, bridge.stdout or ()):
                    if "method" not in message:
                        replies.put(message)
                        continue
                    answer = host.handle(message["method"], message["params"])
                    # A server may ask something while the pipe is being closed.
                    with suppress(ValueError):
                        if "id" in message:
                            send({"id": message["id"], "result": answer})
            finally:
                replies.put({"error": "the bridge stopped"})

        def reply() -> Json:
            message = replies.get(timeout=PATIENCE_SECONDS)
            if "error" in message:
                raise RequestError(message["error"])
            return dict(message["result"])

        def request(method: str, params: Json) -> Json:
            send({"method": method, "params": params})
            return reply()

        reader = threading.Thread(target=read)
        reader.start()
        try:
            host.version = reply()["version"]
            yield request
        finally:
            assert bridge.stdin
            bridge.stdin.close()
            reader.join()


@contextmanager
def _python(host: Host) -> Iterator[Request]:
    async def elicit(_context: object, params: BaseModel) -> types.ElicitResult:
        return types.ElicitResult.model_validate(host.handle("elicitation/create", _wire(params)))

    async def sample(_context: object, params: BaseModel) -> types.CreateMessageResult:
        answer = host.handle("sampling/createMessage", _wire(params))
        return types.CreateMessageResult.model_validate(answer)

    async def roots(_context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate(host.handle("roots/list", {}))

    async def log(params: BaseModel) -> None:
        host.handle("notifications/message", _wire(params))

    async def progress(progress: float, total: float | None, message: str | None) -> None:
        host.handle("notifications/progress", {"progress": progress, "total": total})

    callbacks: Json = {
        "elicitation": {"elicitation_callback": elicit},
        "sampling": {"sampling_callback": sample},
        "roots": {"list_roots_callback": roots},
    }
    options = {key: call for name in host.capabilities for key, call in callbacks[name].items()}
    server: Any
    if isinstance(host.server, Endpoint):
        headers = {"Authorization": f"Bearer {host.server.token}"}
        http = httpx2.AsyncClient(headers=headers, timeout=PATIENCE_SECONDS, trust_env=False)
        server = streamable_http_client(host.server.url, http_client=http)
    else:
        program, *arguments = host.server
        server = StdioServerParameters(command=program, args=arguments, env=host.environment)
    client = Client(
        server,
        mode="auto" if host.sdk.endswith("both") else "legacy",
        read_timeout_seconds=PATIENCE_SECONDS,
        logging_callback=log,
        **options,
    )
    methods: dict[str, Callable[..., Awaitable[BaseModel]]] = {
        "tools/list": client.list_tools,
        "tools/call": partial(client.call_tool, progress_callback=progress),
        "resources/list": client.list_resources,
        "resources/read": client.read_resource,
        "prompts/list": client.list_prompts,
        "prompts/get": client.get_prompt,
    }
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):

        def request(method: str, params: Json) -> Json:
            try:
                return _wire(portal.call(partial(methods[method], **params)))
            except MCPError as error:
                raise RequestError(str(error)) from error

        host.version = client.protocol_version
        yield request


def _wire(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)
