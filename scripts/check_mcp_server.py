#!/usr/bin/env python3
"""Drive `agac mcp` with the official Python MCP SDK as its client.

Usage: scripts/check_mcp_server.py [target/debug/agac]

Install .ci/sdk-requirements.txt first. The project's model is the fake one, so nothing is called.
"""

from __future__ import annotations

import asyncio
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters

ROOT = Path(__file__).resolve().parent.parent

FILES = {
    "agent_actions.yml": "default_agent_config: {model_vendor: agac-provider, model_name: fake}",
    "agent_workflow/flow/agent_config/flow.yml": """\
name: flow
actions:
  - name: rate
    prompt: Rate {{ source.text }}
    schema: {stars: integer}
    context_scope: {observe: [source.text]}
""",
    "agent_workflow/flow/agent_io/staging/in.json": '[{"text": "très bien"}, {"text": "broke"}]',
}

FLOW = {"workflow": "flow"}
RATE = {**FLOW, "action": "rate"}


class Session:
    """A client session that remembers which tools have answered."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.answered: set[str] = set()

    async def text(self, tool: str, *, fails: bool = False, **arguments: Any) -> str:
        """Calls a tool, checks whether it reported an error, and returns its first text."""
        result = await self.client.call_tool(tool, arguments)
        texts = [block.text for block in result.content if block.type == "text"]
        assert result.is_error == fails, f"{tool}: {texts}"
        if not fails:
            self.answered.add(tool)
        return texts[0]

    async def json(self, tool: str, **arguments: Any) -> Any:
        return json.loads(await self.text(tool, **arguments))


async def check_authoring_tools(session: Session) -> None:
    assert "guards.md" in await session.text("manual")
    assert "actions" in (await session.json("config_schema", kind="workflow"))["properties"]
    assert [entry["name"] for entry in await session.json("list_workflows")] == ["flow"]
    await asyncio.gather(
        *(session.json(tool, **FLOW) for tool in ["validate", "inspect", "schema", "plan", "show"]),
        *(session.json(tool, **RATE) for tool in ["inspect_action", "inspect_context"]),
    )
    assert (await session.json("sandbox_check"))["passed"]
    assert "no workflow `--help`" in await session.text("run", fails=True, workflow="--help")
    try:
        await session.client.call_tool("clean", FLOW)
    except MCPError as error:
        assert "there is no tool `clean`" in str(error)
    else:
        raise AssertionError("an unknown tool was answered")


async def check_run_tools(session: Session, allow_real_runs: bool) -> None:
    await session.text("run", fails=False, budget=0.5, **FLOW)
    await session.text("retry", fails=False, **FLOW)
    texts = await session.text("records", fails=False, field="content.source.text", **RATE)
    assert [json.loads(line) for line in texts.splitlines()] == ["très bien", "broke"]
    [record] = await session.json("preview", limit=1, **RATE)
    assert isinstance(record["content"]["rate"]["stars"], int)
    for tool, arguments in [("lineage", FLOW), ("traces", RATE)]:
        report = await session.json(tool, record=record["source_guid"], **arguments)
        assert "Rate très bien" in json.dumps(report, ensure_ascii=False)
    for tool in ["status", "dispositions", "usage", "diff", "expect_report"]:
        await session.json(tool, **FLOW)
    assert bool((await session.json("status", sandbox=False, **FLOW))["actions"]) == allow_real_runs


async def check_stepping_tools(session: Session) -> None:
    await session.json("start", state={"limit": 1}, **FLOW)
    assert await session.json("set_state", state={"limit": 2.5}) == {"limit": 2.5}
    assert await session.json("state") == {"limit": 2.5}
    assert (await session.json("next", until_done=True))["status"] == "completed"
    second = await session.json("start", **FLOW)
    assert [run["id"] for run in await session.json("ps")] == [second["id"]]
    assert (await session.json("cancel"))["status"] == "cancelled"


async def check(agac: Path, project: Path, mode: str, allow_real_runs: bool) -> None:
    """Writes the project, starts `agac mcp` on it, and calls every tool that it allows."""
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
    server = StdioServerParameters(
        command=str(agac),
        args=[
            "mcp",
            "--project",
            str(project),
            *(["--allow-real-runs"] if allow_real_runs else []),
        ],
        env={"HOME": str(project / "home"), "AGAC_HOME": str(project / "home")},
    )
    async with Client(server, mode=mode, read_timeout_seconds=120) as client:
        session = Session(client)
        tools = (await client.list_tools()).tools
        assert all(tool.description and tool.annotations for tool in tools)
        await check_authoring_tools(session)
        await check_run_tools(session, allow_real_runs)
        if allow_real_runs:
            await check_stepping_tools(session)
            assert session.answered == {tool.name for tool in tools}
        else:
            assert "--allow-real-runs" in await session.text("start", fails=True, **FLOW)
        print(f"MCP {client.protocol_version}: {len(session.answered)} of {len(tools)} tools used")


def main() -> None:
    agac = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "target/debug/agac"
    # A session opens with `initialize` in the first mode, and `server/discover` in the other.
    for mode, allow_real_runs in [("legacy", False), ("auto", True)]:
        with tempfile.TemporaryDirectory() as project:
            asyncio.run(check(agac.resolve(), Path(project), mode, allow_real_runs))


if __name__ == "__main__":
    main()
