"""The calling convention of each kind of function."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import agent_actions
from agac_size import Items

Function = Callable[..., Any]


class Context(dict[str, Any]):
    """A record's namespaces."""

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
        return item(self, self.aliases, self.position)


def item(fields: dict[str, Any], aliases: dict[str, str], position: int) -> Item:
    made = Item(fields)
    made.aliases, made.position = aliases, position
    return made


def plain(function: Function, *args: Any) -> Any:
    result = function(*args)
    if isinstance(result, (Awaitable, AsyncIterator)):
        import agac_async  # `asyncio` is slow to import, and seldom needed.

        result = agac_async.run(result)
    if not isinstance(result, Iterator):
        return result
    items = Items()
    for yielded in result:
        items.add(yielded)
    return items.all


def record(function: Function, context: dict[str, Any]) -> Any:
    return plain(function, Context(context))


def guard(function: Function, content: dict[str, Any]) -> bool:
    return bool(plain(function, Context(content)))


def text(function: Function, *args: str) -> str | None:
    result = plain(function, *args)
    return None if result is None else str(result)


def file(function: Function, items: list[dict[str, Any]], aliases: dict[str, str]) -> Any:
    result = plain(function, [item(fields, aliases, at) for at, fields in enumerate(items)])
    if isinstance(result, agent_actions.FileUDFResult):
        return [
            {
                "sources": positions(output["source_index"]),
                "group": isinstance(output["source_index"], (list, tuple)),
                "data": output["data"],
            }
            for output in result.outputs
        ]
    rows = [] if result is None else result if isinstance(result, (list, tuple)) else [result]
    return [
        {"sources": [row.position] if isinstance(row, Item) else [], "data": row} for row in rows
    ]


def positions(index: Any) -> list[int]:
    indexes = [] if index is None else index if isinstance(index, (list, tuple)) else [index]
    return [int(each) for each in indexes]


def validation(function: Function, replies: list[Any]) -> dict[str, Any]:
    _, message = agent_actions.get_validation_function(function.__name__)
    try:
        return {"passed": bool(plain(function, replies)), "message": message}
    except (ValueError, TypeError, LookupError) as error:
        return {"passed": False, "message": message, "raised": f"{type(error).__name__}: {error}"}


def check(function: Function, value: Any, params: dict[str, Any]) -> dict[str, Any]:
    result = plain(function, value, params)
    passed, detail = result if isinstance(result, (list, tuple)) else (result, "")
    return {"passed": bool(passed), "detail": "" if detail is None else str(detail)}


CONVENTIONS: dict[str, Function] = {
    "plain": plain,
    "record": record,
    "guard": guard,
    "text": text,
    "file": file,
    "validation": validation,
    "check": check,
}
