#!/usr/bin/env python3
"""Run the examples on a real Ollama and a real llama-server, both on 127.0.0.1, with SmolLM2.

Usage: scripts/try_local_servers.py path/to/agac FOLDER [WORKFLOW ... | --tools]

It ends with a tool call on llama-server, streamed and whole. `--tools` runs only that.

FOLDER keeps the servers and the model between runs, about 3 GB. The first run needs `micromamba`
and Hugging Face's `hf` on the PATH to fetch them.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
HOST = "127.0.0.1"

# Each workflow's settings, the words that its run must print, and whether it must succeed.
PROBES = [
    ("schema: {mood: {type: string, enum: [glad, sad], required: true}}", "", True),
    ("json_mode: false, vendor_params: {seed: 1}, stop: ['.']", "", True),
    ("schema: {story: string!}, max_tokens: 3", "cut off", False),
]

# SmolLM2's own template has no tools. With this one it imitates an example: it calls `think`, and
# then answers, through `output` if it has that tool.
TOOL_TEMPLATE = """
{%- set names = (tools or []) | map(attribute="function") | map(attribute="name") | list -%}
{%- set next = " Now call output." if "output" in names else " Now, in words: what is it like?" -%}
<|im_start|>system
{#- Only a short system prompt is shown, such as that with which the server probes a template. #}
{% if messages[0].role == "system" and messages[0].content | length < 40 -%}
{{ messages[0].content }} {% endif %}Your tools: {{ names | join(", ") }}<|im_end|>
{% for thing, kind in [("Tea", "hot"), ("Honey", "sweet")] -%}
<|im_start|>user
Think about {{ thing | lower }}.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "think", "arguments": {"thought": "{{ thing }} is {{ kind }}."}}
</tool_call><|im_end|>
<|im_start|>user
Noted.{{ next }}<|im_end|>
<|im_start|>assistant
{% if "output" in names %}<tool_call>
{"name": "output", "arguments": {"content": "It is {{ kind }}."}}
</tool_call>{% else %}It is {{ kind }}.{% endif %}<|im_end|>
{% endfor -%}
{#- It repeats its call unless told the next step, and gets lost in a record. -#}
{% for message in messages if message.role != "system" -%}
{%- set parts = message.content or "" -%}
{%- set whole = parts if parts is string else parts | map(attribute="text") | join(" ") -%}
{%- set text = whole.split("<record>\\n")[0] | trim -%}
<|im_start|>{{ "assistant" if message.role == "assistant" else "user" }}
{{ text }}{{ next if message.role == "tool" else "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""

TOOL_WORKFLOW = """name: ponder
actions:
  - name: ask
    kind: agent
    prompt: Think about {{ source.thing }}.
    agent: {model: smol, tools: [think], max_iterations: 4}
"""


def fetch(folder: Path) -> None:
    # In one prefix together, their libraries clash.
    for prefix, package in (("ollama", "ollama=*=cpu*"), ("llama", "llama.cpp=*=cpu*")):
        if not (folder / prefix).exists():
            create = ["create", "-y", "-p", str(folder / prefix), "-c", "conda-forge", package]
            subprocess.run(["micromamba", *create], check=True)
    if not (folder / "smol/model.safetensors").exists():
        files = ["--include", "*.json", "--include", "model.safetensors"]
        subprocess.run(
            ["hf", "download", MODEL, "--local-dir", folder / "smol", *files], check=True
        )


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(command: list[str], ready: str, log: Path) -> Iterator[None]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            for _ in range(600):
                try:
                    direct.open(ready, timeout=5).close()
                    break
                except OSError:
                    if server.poll() is not None:
                        sys.exit(f"{command[0]} ended; see {log}")
                    time.sleep(0.5)
            yield
        finally:
            server.terminate()


def run(agac: Path, project: Path, workflow: str, said: str = "", succeeds: bool = True) -> bool:
    start = time.monotonic()
    command = [str(agac), "run", "-a", workflow, "--verify-keys", "--concurrency-limit", "2"]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=False)
    # Exit code 4 is an example that waits for a review or for its batch.
    passed = (done.returncode in (0, 4)) == succeeds and said in done.stderr
    print(
        f"  {workflow}: {'ok' if passed else 'FAILED'}, {time.monotonic() - start:.0f} s",
        flush=True,
    )
    if not passed:
        print(done.stdout, done.stderr)
    return passed


def try_vendor(agac: Path, vendor: str, url: str, workflows: list[str]) -> bool:
    print(f"{vendor} at {url}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        for folder in ("examples", "schemas"):
            ignore = shutil.ignore_patterns("store", "target")
            shutil.copytree(ROOT / folder, project / folder, ignore=ignore)
        shutil.copy(ROOT / "agent_actions.yml", project)
        for config in project.rglob("*.yml"):
            text = config.read_text(encoding="utf-8")
            text = re.sub(r"model_vendor: [\w-]+", f"model_vendor: {vendor}", text)
            config.write_text(re.sub(r"model_name: [\w./-]+", "model_name: smol", text), "utf-8")
        # A model this small may never stop of itself, and the examples expect its likeliest words.
        shared = f"default_agent_config:\n  base_url: {url}\n  max_tokens: 300\n  temperature: 0"
        settings = project / "agent_actions.yml"
        settings.write_text(settings.read_text("utf-8").replace("default_agent_config:", shared))
        results = [run(agac, project, workflow) for workflow in workflows]

        too_long = ("json_mode: false", "context", False)
        for index, (keys, said, succeeds) in enumerate([*PROBES, too_long]):
            name, home = f"probe_{index}", project / f"examples/probe_{index}"
            text = "What a day! " * (3000 if said == "context" else 1)
            action = f"{{name: ask, prompt: 'How does the writer feel?', {keys}}}"
            defaults = "{context_scope: {observe: [source.text]}}"
            for path, content in (
                (
                    f"agent_config/{name}.yml",
                    f"name: {name}\ndefaults: {defaults}\nactions: [{action}]",
                ),
                ("agent_io/staging/in.json", json.dumps([{"text": text}])),
            ):
                (home / path).parent.mkdir(parents=True)
                (home / path).write_text(content)
            results.append(run(agac, project, name, said, succeeds))
        return all(results)


def try_tools(agac: Path, provider: str, url: str) -> bool:
    print(f"tools, as {provider}, at {url}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, "project")
        for path, content in (
            ("agent_actions.yml", "default_agent_config: {model_vendor: agac-provider}"),
            ("ponder/agent_config/ponder.yml", TOOL_WORKFLOW),
            ("ponder/agent_io/staging/in.json", json.dumps([{"thing": "ice"}])),
        ):
            (project / path).parent.mkdir(parents=True, exist_ok=True)
            (project / path).write_text(content)
        env = {"AGAC_HOME": str(Path(scratch, "home")), "AGAC_AGENT_ENABLED": "true"}

        def say(command: str) -> str:
            words = [str(agac), *shlex.split(command)]
            done = subprocess.run(words, cwd=project, env=env, capture_output=True, check=False)
            said = (done.stderr + done.stdout).decode()
            if done.returncode:
                sys.exit(f"agac {command}: FAILED\n{said}")
            return said

        model = f"--provider {provider} --model smol --base-url {url} --max-output-tokens 80"
        say(f"assistant model add smol {model} --input-price 1 --output-price 1")
        # Such a model may call anything that it is offered.
        for tool in ("bash", "patch", "workflow", "delegate"):
            say(f"assistant config tool {tool} off")
        chat = say("chat -p 'Think about ice.'")
        say("run -a ponder")
        record = json.loads(say("records -w ponder -a ask"))[0]["content"]["ask"]
        passed = 'think {"thought"' in chat and "\nIt is " in chat and bool(record["content"])
        print(f"  {'ok' if passed else 'FAILED'}\n{chat}{record}", flush=True)
        return passed


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    agac, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()
    every = sorted(path.parent.name for path in ROOT.glob("examples/*/agent_config"))
    workflows, only_tools = sys.argv[3:] or every, sys.argv[3:] == ["--tools"]
    folder.mkdir(parents=True, exist_ok=True)
    fetch(folder)

    ollama, address = str(folder / "ollama/bin/ollama"), f"{HOST}:{free_port()}"
    os.environ.update(
        OLLAMA_NO_CLOUD="1", OLLAMA_HOST=address, OLLAMA_MODELS=str(folder / "models")
    )
    with serving([ollama, "serve"], f"http://{address}", folder / "ollama.log"):
        show = [ollama, "show", "smol", "--modelfile"]
        if subprocess.run(show, capture_output=True, check=False).returncode:
            (folder / "Modelfile").write_text("FROM ./smol\nPARAMETER num_thread 1\n")
            create = [ollama, "create", "smol", "-q", "q8_0", "-f", "Modelfile"]
            subprocess.run(create, cwd=folder, check=True, capture_output=True)
        # Ollama has converted the weights to GGUF, which llama-server reads too.
        weights = re.findall(r"(?m)^FROM (.*)", subprocess.check_output(show, text=True))[0]
        passed = only_tools or try_vendor(agac, "ollama", f"http://{address}", workflows)

    port = free_port()
    llama = [str(folder / "llama/bin/llama-server"), "-m", weights, "--host", HOST]
    llama += ["--port", str(port), "--offline", "--no-ui", "-c", "4096", "-np", "2", "-t", "1"]
    url = f"http://{HOST}:{port}"
    if not only_tools:
        with serving(llama, f"{url}/health", folder / "llama.log"):
            passed &= try_vendor(agac, "local", url, workflows)

    (folder / "tools.jinja").write_text(TOOL_TEMPLATE)
    llama += ["--temp", "0", "--chat-template-file", str(folder / "tools.jinja")]
    with serving(llama, f"{url}/health", folder / "llama-tools.log"):
        # It speaks both protocols.
        for provider in ("local", "anthropic"):
            passed &= try_tools(agac, provider, url)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
