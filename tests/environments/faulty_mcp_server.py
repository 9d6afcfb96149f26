"""An MCP server whose tools crash or hang. It uses no SDK, which would take a second to import."""

import json
import signal
import subprocess
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "faulty", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("crash", "hang", "dump")]},
}

for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        if request["params"]["name"] == "hang":
            subprocess.run(["sleep", "600"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
        sys.exit("the database is gone")
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
