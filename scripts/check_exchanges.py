#!/usr/bin/env python3
"""Check the requests and mock replies that the tests recorded against the vendors' SDKs' types.

Usage: scripts/check_exchanges.py [target/tmp/exchanges]

Run `cargo test --test cli vendors` first, and install .ci/sdk-requirements.txt.
"""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

ROOT = Path(__file__).resolve().parent.parent

Json = dict[str, Any]


@cache
def adapter(kind: Any) -> Any:
    return resolve_name("pydantic:TypeAdapter")(kind)


def exhaust(value: Any) -> None:
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | Iterator):
        for item in value:
            exhaust(item)


def fits(kind: Any, value: Any) -> None:
    kind = resolve_name(kind) if isinstance(kind, str) else kind
    checked = adapter(kind).validate_python(value, extra="forbid")
    exhaust(checked)
    # Generated SDKs keep a part that matches no known type, under a class of this name.
    if "Unknown" in repr(checked):
        raise ValueError(f"a part is unknown to the SDK: {checked!r}")


def typed(name: str, *, besides: tuple[str, ...] = ()) -> Callable[[Json], None]:
    return lambda body: fits(name, {key: body[key] for key in body if key not in besides})


def either(name: str, *, besides: tuple[str, ...] = ()) -> Callable[[Json], None]:
    """For an SDK with one type for a request that streams, and another for one that does not."""

    def check(body: Json) -> None:
        typed(name + ("Streaming" if body.get("stream") else "NonStreaming"), besides=besides)(body)

    return check


def mistral(body: Json) -> None:
    kind = "ChatCompletionStreamRequest" if body.get("stream") else "ChatCompletionRequest"
    fits(f"mistralai.client.models:{kind}", body)


def arguments(method: str) -> Callable[[Json], None]:
    """For an SDK that has no type for a request, but a typed keyword for each field."""

    def check(body: Json) -> None:
        hints = get_type_hints(resolve_name(method))
        for key, value in body.items():
            if key not in hints:
                raise ValueError(f"{method} takes no `{key}`")
            if method.startswith("cohere"):
                fits(hints[key], value)

    return check


def gemini(body: Json) -> None:
    types = resolve_name("google.genai.types")
    kinds = {
        "contents": list[types.Content],  # type: ignore[name-defined]
        "systemInstruction": types.Content,
        "generationConfig": types.GenerationConfig,
        "tools": list[types.Tool],  # type: ignore[name-defined]
        "toolConfig": types.ToolConfig,
        "safetySettings": list[types.SafetySetting],  # type: ignore[name-defined]
    }
    for key, value in body.items():
        if key not in kinds:
            raise ValueError(f"unknown field `{key}`")
        adapter(kinds[key]).validate_json(json.dumps(value))


def ollama(body: Json) -> None:
    # The server reads `truncate` and `shift`, but its SDK does not list them.
    typed("ollama._types:ChatRequest", besides=("truncate", "shift", "tools"))(body)
    # Its type for a tool lists only some of JSON Schema, and ignores the rest.
    for tool in body.get("tools", []):
        adapter(resolve_name("ollama:Tool")).validate_python(tool)
    fits("ollama:Options", body.get("options", {}))
    for message in body["messages"]:
        images = [{"value": image} for image in message.get("images", [])]
        fits("ollama:Message", {**message, "images": images})


@dataclass(frozen=True)
class Sdk:
    request: Callable[[Json], None]
    reply: str
    # The type of one piece of a stream.
    piece: str = ""


OPENAI = Sdk(
    either("openai.types.chat.completion_create_params:CompletionCreateParams"),
    "openai.types.chat:ChatCompletion",
    "openai.types.chat:ChatCompletionChunk",
)
GEMINI = Sdk(gemini, *["google.genai.types:GenerateContentResponse"] * 2)
OLLAMA = Sdk(ollama, *["ollama:ChatResponse"] * 2)
SDKS = {
    **dict.fromkeys(["openai", "azure", "llamafile", "local", "gateway"], OPENAI),
    **dict.fromkeys(["gemini", "google"], GEMINI),
    **dict.fromkeys(["ollama", "ollama_local", "ollama_cloud"], OLLAMA),
    # The SDK describes a later version of the API than the one that takes sampling settings.
    "anthropic": Sdk(
        either(
            "anthropic.types.message_create_params:MessageCreateParams",
            besides=("temperature", "top_p"),
        ),
        "anthropic.types:Message",
        "anthropic.types:RawMessageStreamEvent",
    ),
    "groq": Sdk(
        typed("groq.types.chat.completion_create_params:CompletionCreateParams"),
        "groq.types.chat:ChatCompletion",
        "groq.types.chat:ChatCompletionChunk",
    ),
    "mistral": Sdk(
        mistral,
        "mistralai.client.models:ChatCompletionResponse",
        "mistralai.client.models:CompletionChunk",
    ),
    "cohere": Sdk(arguments("cohere.v2.client:V2Client.chat"), "cohere.v2.types:V2ChatResponse"),
    "openrouter": Sdk(
        typed("openrouter.components:ChatRequest"),
        "openrouter.components:ChatResult",
        "openrouter.components:ChatStreamChunk",
    ),
    "zai": Sdk(
        arguments("zai.api_resource.chat.completions:Completions.create"),
        "zai.types.chat.chat_completion:Completion",
        "zai.types.chat.chat_completion_chunk:ChatCompletionChunk",
    ),
}


def fault(exchange: Json) -> str | None:
    sdk = SDKS[exchange["vendor"]]
    try:
        sdk.request(copy.deepcopy(exchange["request"]))
        if isinstance(exchange["reply"], list):
            for piece in exchange["reply"]:
                # Z.ai's type requires this field, but its client does not validate what it reads.
                added: Json = {"extra_json": {}} if exchange["vendor"] == "zai" else {}
                adapter(resolve_name(sdk.piece)).validate_python({**piece, **added})
        else:
            adapter(resolve_name(sdk.reply)).validate_python(exchange["reply"])
    except ValueError as error:
        return str(error)
    # A check that lets anything through would prove nothing.
    try:
        sdk.request({**exchange["request"], "no_such_field": 1})
    except ValueError:
        return None
    return "the check accepts an unknown field"


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "target/tmp/exchanges"
    exchanges = {path.stem: json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))}
    if absent := SDKS.keys() - {exchange["vendor"] for exchange in exchanges.values()}:
        sys.exit(f"{folder} has nothing for {', '.join(sorted(absent))}\n\n{__doc__}")
    faults = {name: found for name, exchange in exchanges.items() if (found := fault(exchange))}
    for name, found in faults.items():
        print(f"{name}: {found}\n", file=sys.stderr)
    print(f"{len(exchanges) - len(faults)} of {len(exchanges)} exchanges fit their SDK's types")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
