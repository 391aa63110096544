"""A notes server on the Python SDK. Usage: notes_server.py PORT sse|json [CERTIFICATE KEY]"""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("notes", log_level="WARNING")
notes: list[str] = []


@server.tool(
    annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False), structured_output=False
)
async def read_notes(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], context: Context
) -> str:
    """Returns the region and the notes."""
    await context.report_progress(1, 2)
    return "\n".join([region, *notes])


@server.tool(structured_output=False)
def add_note(text: str) -> str:
    """Adds a note."""
    notes.append(text)
    return "added"


if __name__ == "__main__":
    port, replies, *tls = sys.argv[1:]
    certificate, key = tls or (None, None)
    listener = socket.create_server(("127.0.0.1", int(port)))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(json_response=replies == "json")
    config = uvicorn.Config(app, log_level="warning", ssl_certfile=certificate, ssl_keyfile=key)
    uvicorn.Server(config).run([listener])
