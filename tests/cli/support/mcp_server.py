"""A small MCP server over stdio, which logs its start, each `find` and its end to `server.log`.

The title that `find` is given chooses a way to misbehave, such as `crash` or `hang`.
"""

import json
import os
import sys
import time
from typing import Any

NAMES = ["find", "echo", "environment"]


def note(line: str) -> None:
    with open("server.log", "a") as log:
        log.write(line + "\n")


def text(*texts: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text} for text in texts]}


def call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    token = os.environ.get("TOKEN", "")
    if name == "environment":
        return text(json.dumps({"variables": dict(os.environ), "args": sys.argv[1:]}))
    if name == "echo":
        return {"content": [], "structuredContent": {"got": arguments}}
    title = arguments["title"]
    note(f"find {title}")
    if title == "error":
        return {**text(f"no access with {token}"), "isError": True}
    if title == "image":
        return {"content": [{"type": "image", "data": "", "mimeType": "image/png"}]}
    if title == "crash":
        sys.exit(f"out of memory with {token}")
    if title == "hang":
        with open("pid", "w") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(600)
    if title == "prose":
        return text("nothing", "found")
    if title == "json":
        return text("Found:", '{"number": 0}')
    return {**text(f"issue {len(title)}"), "structuredContent": {"number": len(title), "more": 1}}


note("start")
if os.path.exists("broken"):
    sys.exit(f"cannot sign in with {os.environ.get('TOKEN')}")
print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params", {})
    result: dict[str, Any]
    if method == "initialize":
        about = {"name": "tracker", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {"title": {"type": "string"}}}
        tools = [
            {"name": name, "description": f"About {name}", "inputSchema": schema} for name in NAMES
        ]
        result = {"tools": tools}
    elif method == "tools/call":
        result = call(params["name"], params["arguments"])
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
note("end")
