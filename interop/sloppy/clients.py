"""Has an official SDK client visit many servers, a few at a time.

On a visit it connects, lists the tools and calls one. The visit ends when the greeting is seen, a
request fails, or the time is up.
"""

import asyncio
import json
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from notes import GREETING

LANES = 8


@dataclass
class Visit:
    # A URL or a command.
    server: str | list[str]
    environment: dict[str, str]
    seconds: float


def visit_all(sdk: str, visits: list[Visit]) -> list[str]:
    """What the client saw on each visit."""
    if sdk == "python":
        return asyncio.run(_visit_all(visits))
    job = {"sdk": sdk, "visits": [*map(asdict, visits)], "greeting": GREETING, "lanes": LANES}
    command = ["node", str(Path(__file__).with_name("client.mjs"))]
    return list(json.loads(subprocess.check_output(command, input=json.dumps(job).encode())))


async def _visit_all(visits: list[Visit]) -> list[str]:
    lanes = asyncio.Semaphore(LANES)

    async def in_lane(visit: Visit) -> str:
        async with lanes:
            return await _visit(visit)

    return await asyncio.gather(*map(in_lane, visits))


async def _visit(visit: Visit) -> str:
    seen: list[str] = []
    finished = asyncio.Event()

    async def see(*things: object) -> None:
        seen.append(str(things))
        if GREETING in seen[-1]:
            finished.set()

    async def progress(progress: float, total: float | None, message: str | None) -> None:
        await see(message)

    async def log(params: object) -> None:
        await see(params)

    async def use(client: Client) -> None:
        try:
            await client.list_tools()
            await see((await client.call_tool("read", progress_callback=progress)).content)
        except MCPError as error:
            # A parser's complaint may quote the message that it refused.
            await see("" if error.code == -32700 else error)
            finished.set()

    if isinstance(visit.server, str):
        http = httpx2.AsyncClient(timeout=visit.seconds, trust_env=False)
        client = Client(
            streamable_http_client(visit.server, http_client=http), logging_callback=log
        )
    else:
        program, *arguments = visit.server
        process = StdioServerParameters(command=program, args=arguments, env=visit.environment)
        client = Client(process, logging_callback=log)
    try:
        async with asyncio.timeout(visit.seconds), client:
            using = asyncio.create_task(use(client))
            try:
                await finished.wait()
            finally:
                using.cancel()
    except (TimeoutError, ExceptionGroup, MCPError) as error:
        seen.append(type(error).__name__)
    return "".join(seen)
