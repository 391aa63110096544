"""A correct legacy server with one tool, for the sloppy ones to start from."""

import json
from typing import Any

Json = dict[str, Any]

# Who accepts a sloppiness when connected directly.
TYPESCRIPT = frozenset({"ts1", "ts2"})
PYTHON = frozenset({"python"})
ALL = TYPESCRIPT | PYTHON
NOBODY: frozenset[str] = frozenset()

# What a client that works gets to see. A case may put it in a notification or an error instead.
GREETING = "good morning"
READ = {"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
RESULTS: dict[str, Json] = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}, "logging": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": [READ]},
    "tools/call": {"content": [{"type": "text", "text": GREETING}]},
}


def reply_to(request: Json) -> Json:
    if request["method"] not in RESULTS:
        return failure(request["id"], "Method not found", -32601)
    return {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}


def failure(id: object, message: str = GREETING, code: int = -32000) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}


def notification(method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def encode(message: object) -> bytes:
    return message if isinstance(message, bytes) else json.dumps(message).encode()


LOG = notification("notifications/message", level="info", data=GREETING)
