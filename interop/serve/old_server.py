"""A legacy server that, as its argument says, objects to an unknown method or exits on one."""

import json
import sys

RESULTS: dict[str, object] = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "old", "version": "1"},
    },
    "tools/list": {"tools": []},
}

for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    if request["method"] in RESULTS:
        reply = {"result": RESULTS[request["method"]]}
    elif sys.argv[1] == "exit":
        sys.exit(1)
    else:
        reply = {"error": {"code": -32602, "message": "Invalid request parameters"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
