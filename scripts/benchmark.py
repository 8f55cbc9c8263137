#!/usr/bin/env python3
"""Measures a release build against a mock model on loopback, and prints a Markdown table.

It drives the load kit (`load/` and `peers/`), whose folder `--kit` names. Peers, the other programs
that agac is compared with, are installed from PyPI into `target/peers` on first use. Run it on an
idle Linux machine.
"""

from __future__ import annotations

import argparse
import functools
import http.cookiejar
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PEERS = {"floor": "aiohttp==3.14.5", "curator": "bespokelabs-curator==0.1.31"}
PEER_NAMES = {"floor": "aiohttp script", "curator": "Curator"}
CONCURRENCY_FLAGS = ["--concurrency-limit", "50"]
TOOL = """from agent_actions import udf_tool

@udf_tool
def same(data):
    return {"n": data["source"]["n"]}
"""
SIZE_TOOL = """from agent_actions import udf_tool

@udf_tool
def size(data):
    return {"size": len(data["group"]["members"])}
"""
SET_WORKFLOW = """defaults: {output_format: jsonl}
actions:
  - {dedupe: unique, on: [source.title], ignore: [case]}
  - name: sizes
    kind: tool
    impl: size
    dependencies: [unique]
    group_by: [source.topic]
    schema: {size: integer}
    context_scope: {observe: [source.title]}
"""
GROUP_SIZE = 100

BUILDER = """import { node, START, workflow } from "agac/api";
export default workflow("code", { state: {} })STEPS.build();
"""
REPEATS = 9

# The JSON report of one run of the load kit.
Figures = dict[str, Any]
# Rows of the printed table: what was measured, and the result.
Rows = Iterator[tuple[str, str]]


class RunCost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


class Bench:
    """The benchmarks. Each method that returns `Rows` gives a part of the table."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.agac: Path = args.agac.resolve()
        self.kit: Path = args.kit.resolve()
        self.peers: list[str] = args.peers
        self.venvs: Path = args.venvs.resolve()
        self.scratch = scratch

    def run_kit(self, *command: object) -> Figures:
        """Runs one of the kit's programs, which also checks every record."""
        words = [sys.executable, *map(str, command)]
        figures: Figures = json.loads(
            subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout
        )
        if figures["exit_code"] or not figures["records"]["ok"]:
            raise SystemExit(f"a run failed or lost records:\n{json.dumps(figures, indent=2)}")
        return figures

    def measure_agac(
        self, load: str, *extra: object, flags: list[str] = CONCURRENCY_FLAGS
    ) -> Figures:
        """Measures agac on the workload that the kit's flags in `load` describe."""
        measure = [self.kit / "load/measure.py", "--agac", self.agac, "--timeout", 3000]
        return self.run_kit(*measure, *load.split(), *extra, "--", *flags)

    def measure_peers(self, load: str) -> Iterator[tuple[str, Figures]]:
        """Measures each peer on the same workload, and installs it first if needed."""
        for peer in self.peers:
            venv = self.venvs / peer
            if not (venv / "installed").exists():
                subprocess.run([sys.executable, "-m", "venv", venv], check=True)
                subprocess.run([venv / "bin/pip", "install", "--quiet", PEERS[peer]], check=True)
                (venv / "installed").touch()
            bench = [self.kit / "peers/bench.py", peer, "--venvs", self.venvs]
            yield PEER_NAMES[peer], self.run_kit(*bench, *load.split())

    def time_run(self, project: Path) -> RunCost:
        """Measures one run of the workflow `load`."""
        env = {"PATH": os.environ["PATH"], "AGAC_PYTHON": sys.executable, "MOCK_API_KEY": "mock"}
        command = [str(self.agac), "run", "-q", "-a", "load", *CONCURRENCY_FLAGS]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=project, env=env) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        if status:
            raise SystemExit(f"the run in {project} failed")
        return RunCost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)

    def cpu(self) -> Rows:
        """Measures the overhead of a call, beside the peers."""
        load = "--shape map --records 10000"
        for name, run in [("agac", self.measure_agac(load)), *self.measure_peers(load)]:
            yield f"10,000 records, {name}", describe_cost(run)

    def scheduling(self) -> Rows:
        """Measures how near a run with uneven latencies comes to its shortest possible time."""
        load = "--latency lognormal:100"
        for name, run in [("agac", self.measure_agac(load)), *self.measure_peers(load)]:
            yield f"Diamond, wall time over the lower bound, {name}", f"{run['wall_over_bound']}"

    def rerun(self) -> Rows:
        """Measures a large run, a second run with nothing to do, and the web page on them."""
        project = self.scratch / "kept"
        first = self.measure_agac("--shape map --records 100000 --keep", project)
        yield "100,000 records", describe_cost(first)
        cpu = self.time_run(project).cpu_s
        yield "The same again, unchanged", f"{cpu:.1f} s of CPU, {cpu / first['cpu_s']:.0%} of that"
        yield from self.web_page(project)
        shutil.rmtree(project)

    def web_page(self, project: Path) -> Rows:
        command = [str(self.agac), "ui", "--port", "0", "--no-open"]
        with subprocess.Popen(
            command, cwd=project, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as server:
            try:
                assert server.stdout
                link = server.stdout.readline().strip()
                cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
                browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
                browser.open(link).close()
                run = link.split("/signin")[0] + "/api/run"
                started = time.perf_counter()
                action = json.load(browser.open(f"{run}?run=load"))["actions"][0]["name"]
                yield "The web page's first view of them", f"{time.perf_counter() - started:.1f} s"
                for name, query in [("last page", "offset=99950"), ("search", "q=no+such+words")]:
                    url = f"{run}/records?run=load&action={action}&{query}"
                    took = median_ms(functools.partial(browser.open, url))
                    yield f"Its table of records, {name}", f"{took:.0f} ms"
            finally:
                server.kill()

    def commands(self) -> Rows:
        """Measures how long `validate` and `next` take."""
        project = self.scratch / "commands"
        count = 200
        actions = [
            {
                "name": f"a{n}",
                "dependencies": [f"a{n - 1}"] if n else [],
                "prompt": f"{{{{ a{n - 1}.v }}}}" if n else "{{ source.n }}",
                "schema": {"v": "string!"},
            }
            for n in range(count)
        ]
        names = ["START", *(f"'n{n}'" for n in range(REPEATS))]
        steps = "".join(
            f".add({name}, node(() => ({{ at: {name} }}))).edge({before}, {name})"
            for before, name in zip(names, names[1:])
        )
        files = {"agent_actions.yml": "default_agent_config: {model_vendor: agac-provider}"}
        for name, workflow_actions in [("long", actions), ("short", actions[:REPEATS])]:
            files[f"{name}/agent_config/{name}.yml"] = json.dumps({"actions": workflow_actions})
            files[f"{name}/agent_io/staging/in.json"] = '[{"n": 1}]'
        files["agent_workflow/code/index.ts"] = BUILDER.replace("STEPS", steps)
        write_files(project, files)

        def call(*command: object) -> None:
            subprocess.run(list(map(str, command)), cwd=project, check=True, capture_output=True)

        took = median_ms(lambda: call(self.agac, "validate", "-a", "long"))
        yield f"`validate`, {count} actions", f"{took:.0f} ms"
        for name, kind in [("short", "YAML"), ("code", "TypeScript")]:
            call(self.agac, "start", name)
            yield f"`next`, {kind}", f"{median_ms(lambda: call(self.agac, 'next')):.0f} ms"
        yield "Node alone", f"{median_ms(lambda: call('node', '-e', '')):.0f} ms"

    def million(self) -> Rows:
        yield "1,000,000 records", describe_cost(self.measure_agac("--shape map --records 1000000"))

    def wide(self) -> Rows:
        """Measures runs with thousands of calls in flight."""
        for count in (20_000, 60_000):
            load = f"--shape map --records {count} --latency fixed:1000 --slots 2000"
            run = self.measure_agac(load, flags=["--max-in-flight", "2000"])
            bound = f"{run['wall_over_bound']} times the lower bound"
            yield f"{count:,} records, 2,000 in flight, 1 s each", f"{describe_cost(run)}, {bound}"

    def limited(self) -> Rows:
        """Measures a run against a rate limit."""
        run = self.measure_agac("--records 250 --latency fixed:20 --rpm 3000")
        refused = run["mock"]["limited"] / run["calls"]
        yield "1,000 calls at 3,000 a minute", f"{run['wall_s']:.1f} s, {refused:.1%} refused"

    def tools(self) -> Rows:
        """Measures what one more Python tool in a chain costs for each record."""
        count = 20_000
        wall_times = []
        for length in (1, 3):
            project = self.scratch / f"tools{length}"
            write_tool_chain(project, length, count)
            wall_times.append(self.time_run(project).wall_s)
        each = 1000 * (wall_times[1] - wall_times[0]) / (2 * count)
        yield "One more Python tool, stored", f"{each:.3f} ms a record"

    def sets(self) -> Rows:
        """Measures `dedupe` and `group_by` at two sizes, and checks the groups."""
        for count in (100_000, 1_000_000):
            project = self.scratch / "sets"
            write_set_project(project, count)
            wall, cpu, memory = self.time_run(project)
            query = ["records", "-w", "load", "-a", "sizes", "--field", "content.sizes.size"]
            sizes = json.loads(subprocess.check_output([self.agac, *query], cwd=project))
            if sizes != [GROUP_SIZE] * (count // 2 // GROUP_SIZE):
                raise SystemExit(f"the groups of {count} records are wrong")
            figure = f"{wall:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB"
            yield f"{count:,} records, de-duplicated and grouped", figure
            shutil.rmtree(project)


def median_ms(work: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(work, number=1, repeat=REPEATS))


def describe_cost(run: Figures) -> str:
    cpu = run["cpu_ms_per_call"]
    wall = run["wall_s"]
    memory = run["peak_rss_mb"]
    return f"{cpu} ms of CPU a call, {wall:.1f} s, {memory:.0f} MB"


def write_tool_chain(project: Path, length: int, count: int) -> None:
    """Writes a project of `length` tools in a chain, with `count` input rows."""
    tool = {"kind": "tool", "impl": "same", "schema": {"n": "integer"}, "output_format": "none"}
    tool["context_scope"] = {"observe": ["source.n"]}
    actions = [
        {"name": f"t{n}", "dependencies": [f"t{n - 1}"] if n else [], **tool} for n in range(length)
    ]
    files = {
        "agent_actions.yml": "schema_path: schema",
        "tools/same.py": TOOL,
        "load/agent_config/load.yml": json.dumps({"name": "load", "actions": actions}),
        "load/agent_io/staging/in.json": json.dumps([{"n": n} for n in range(count)]),
    }
    write_files(project, files)


def write_set_project(project: Path, count: int) -> None:
    """Writes a project of `count` rows, in which each title comes twice and each topic has
    `GROUP_SIZE` titles. The rows are streamed, as a child process inherits this one's peak memory.
    """
    files = {
        "agent_actions.yml": "schema_path: schema",
        "tools/size.py": SIZE_TOOL,
        "load/agent_config/load.yml": SET_WORKFLOW,
    }
    write_files(project, files)
    staging = project / "load/agent_io/staging"
    staging.mkdir(parents=True)
    title_count = count // 2
    topic_count = title_count // GROUP_SIZE
    for name, word in [("first.csv", "title"), ("second.csv", "TITLE")]:
        with (staging / name).open("w") as file:
            file.write("title,topic\n")
            for n in range(title_count):
                file.write(f"The {word} of item {n},topic {n % topic_count}\n")


def write_files(project: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


PARTS: dict[str, Callable[[Bench], Rows]] = {
    "cpu": Bench.cpu,
    "scheduling": Bench.scheduling,
    "rerun": Bench.rerun,
    "wide": Bench.wide,
    "limited": Bench.limited,
    "tools": Bench.tools,
    "commands": Bench.commands,
    "sets": Bench.sets,
    "million": Bench.million,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--agac", type=Path, help="a binary to measure; else one is built")
    parser.add_argument("--kit", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--venvs", type=Path, default=ROOT / "target/peers")
    args = parser.parse_args()
    if not (args.kit / "load/measure.py").is_file():
        parser.error(f"there is no load kit in {args.kit}; name its folder with --kit")
    if args.agac is None:
        subprocess.run(["cargo", "build", "--locked", "--release"], cwd=ROOT, check=True)
        args.agac = ROOT / "target/release/agac"
    print("| Measure | Figure |\n|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="agac-benchmark-") as scratch:
        bench = Bench(args, Path(scratch))
        for part in args.only:
            for measure, figure in PARTS[part](bench):
                print(f"| {measure} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
