"""Calls each kind of project function with the arguments that it expects.

A request names its "convention", which is a key of `CONVENTIONS`. The function there wraps the
request's JSON arguments, makes the call, and returns the result in the form that agac reads.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any

import agent_actions
from agac_size import YieldedItems

Function = Callable[..., Any]


class Context(dict[str, Any]):
    """A record's data by namespace, as a tool or a guard is given it."""

    def require(self, name: str) -> Any:
        if name not in self:
            raise KeyError(f"{name!r} is not observed; this tool sees {list(self)}")
        return self[name]


class Item(dict[str, Any]):
    """One record of a file tool. `aliases` lets both `field` and `namespace.field` resolve."""

    __slots__ = ("aliases", "position")
    aliases: dict[str, str]
    position: int

    def __missing__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return self[self.aliases[key]]

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or super().__contains__(self.aliases.get(key, key))

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def copy(self) -> Item:
        return make_item(self, self.aliases, self.position)


def make_item(fields: dict[str, Any], aliases: dict[str, str], position: int) -> Item:
    """Builds the item for the record at `position` among a file tool's inputs."""
    item = Item(fields)
    item.aliases = aliases
    item.position = position
    return item


def call_plain(function: Function, *args: Any) -> Any:
    """Calls a function, awaits it if it is async, and turns what a generator yields into a list."""
    result = function(*args)
    if isinstance(result, (Awaitable, AsyncIterator)):
        import agac_async  # `asyncio` is slow to import, and seldom needed.

        result = agac_async.run(result)
    if not isinstance(result, Iterator):
        return result
    items = YieldedItems()
    for yielded in result:
        items.add(yielded)
    return items.all


def call_record_tool(function: Function, context: dict[str, Any]) -> Any:
    return call_plain(function, Context(context))


def call_guard(function: Function, content: dict[str, Any]) -> bool:
    return bool(call_plain(function, Context(content)))


def call_for_text(function: Function, *args: str) -> str | None:
    result = call_plain(function, *args)
    return None if result is None else str(result)


def call_file_tool(
    function: Function, records: list[dict[str, Any]], aliases: dict[str, str]
) -> Any:
    """Calls a tool with all of a file's records, and returns its rows.

    Each row has its "data", and in "sources" the positions of the records that it came from. A
    `FileUDFResult` names those. Otherwise only a row that is one of the given items has a source.
    """
    result = call_plain(
        function, [make_item(fields, aliases, position) for position, fields in enumerate(records)]
    )
    if isinstance(result, agent_actions.FileUDFResult):
        return [
            {
                "sources": [int(index) for index in as_sequence(output["source_index"])],
                "group": isinstance(output["source_index"], (list, tuple)),
                "data": output["data"],
            }
            for output in result.outputs
        ]
    return [
        {"sources": [row.position] if isinstance(row, Item) else [], "data": row}
        for row in as_sequence(result)
    ]


def as_sequence(value: Any) -> Sequence[Any]:
    """Treats None as no values, and anything but a list or a tuple as a single value."""
    if value is None:
        return []
    return value if isinstance(value, (list, tuple)) else [value]


def call_validation(function: Function, replies: list[Any]) -> dict[str, Any]:
    """Calls a `reprompt_validation`. An error that a malformed reply may cause counts as false."""
    _, message = agent_actions.get_validation_function(function.__name__)
    try:
        return {"passed": bool(call_plain(function, replies)), "message": message}
    except (ValueError, TypeError, LookupError) as error:
        return {"passed": False, "message": message, "raised": f"{type(error).__name__}: {error}"}


def call_check(function: Function, value: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Calls an `expectation_check`, which returns a verdict, or a verdict and a detail."""
    result = call_plain(function, value, params)
    passed, detail = result if isinstance(result, (list, tuple)) else (result, "")
    return {"passed": bool(passed), "detail": "" if detail is None else str(detail)}


CONVENTIONS: dict[str, Function] = {
    "plain": call_plain,
    "record": call_record_tool,
    "guard": call_guard,
    "text": call_for_text,
    "file": call_file_tool,
    "validation": call_validation,
    "check": call_check,
}
