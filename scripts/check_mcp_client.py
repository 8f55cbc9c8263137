#!/usr/bin/env python3
"""Run `kind: mcp` and an agent's MCP tools against a server made with the official Python SDK.

Usage: scripts/check_mcp_client.py [target/debug/agac]

Install .ci/sdk-requirements.txt first. With `--serve`, this file is that server.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from pydantic import BaseModel

ROOT = Path(__file__).resolve().parent.parent

WORKFLOW = """
name: flow
defaults: {kind: mcp}
actions:
  - name: find
    server: tracker
    tool: find
    arguments: {title: source.title, weight: 2.5}
    schema: {number: integer, score: number}
    record_concurrency: 3
  - name: labels
    dependencies: [find]
    server: tracker
    tool: labels
    arguments: {number: find.number}
    schema: {result: array}
  - name: check
    kind: agent
    dependencies: [labels]
    prompt: Look up {{ source.title }}
    model_vendor: local
    model_name: scripted
    base_url: URL
    agent: {tools: [{server: tracker, tool: find}]}
"""


class Issue(BaseModel):
    number: int
    score: float


def serve() -> None:
    """Runs the MCP server `tracker` on standard input and output."""
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("tracker")

    @server.tool()
    def find(title: str, weight: float = 1.0) -> Issue:
        """Find an issue by its title."""
        if title == "missing":
            raise ToolError("no such issue")
        return Issue(number=len(title), score=weight * 2)

    @server.tool()
    def labels(number: int) -> list[str]:
        return [f"größe-{number}", os.environ["TEAM"]]

    server.run()


class ScriptedModel(BaseHTTPRequestHandler):
    """A model that calls `find` with valid and invalid arguments, then outputs what it saw."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        if results:
            seen = json.dumps({"tool": request["tools"][0]["function"], "results": results})
            wanted = [("output", {"content": seen})]
        else:
            wanted = [("tracker__find", {"title": "abcde"}), ("tracker__find", {})]
        calls = [
            {"id": f"c{index}", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for index, (name, arguments) in enumerate(wanted)
        ]
        message = {"role": "assistant", "tool_calls": calls}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def check(agac: Path, project: Path, url: str) -> None:
    """Writes the project, runs it on the model at `url`, and checks its records."""
    server = {
        "command": sys.executable,
        "args": [str(Path(__file__).resolve()), "--serve"],
        "env": {"TEAM": "${TEAM}"},
    }
    for name, text in {
        "agent_actions.yml": json.dumps({"mcp_servers": {"tracker": server}}),
        "flow/agent_config/flow.yml": WORKFLOW.replace("URL", url),
        "flow/agent_io/staging/in.json": json.dumps([{"title": "abc"}, {"title": "missing"}]),
    }.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    env = {"PATH": os.environ["PATH"], "AGAC_HOME": str(project / "home"), "TEAM": "core"}

    def run(*args: str, code: int = 0) -> subprocess.CompletedProcess[str]:
        process = subprocess.run(
            [agac, *args], check=False, cwd=project, env=env, capture_output=True, encoding="utf-8"
        )
        assert process.returncode == code, process.stdout + process.stderr
        return process

    summary = run("run", "-a", "flow", code=3)
    assert "no such issue" in summary.stdout + summary.stderr, summary
    content = json.loads(run("records", "-w", "flow", "-a", "check").stdout)[0]["content"]
    assert content["find"] == {"number": 3, "score": 5.0}, content
    assert content["labels"] == {"result": ["größe-3", "core"]}, content
    seen = json.loads(content["check"]["content"])
    assert seen["tool"]["description"] == "Find an issue by its title.", seen
    assert seen["tool"]["parameters"]["required"] == ["title"], seen
    found, refused = seen["results"]
    assert json.loads(found) == {"number": 5, "score": 2.0}, found
    assert "reported an error" in refused and "title" in refused, refused


def main() -> None:
    if sys.argv[1:] == ["--serve"]:
        return serve()
    agac = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/debug/agac").resolve()
    model = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as project:
        check(agac, Path(project), f"http://127.0.0.1:{model.server_port}/v1")
    print("MCP actions and an agent's MCP tools work with the official SDK's server.")


if __name__ == "__main__":
    main()
