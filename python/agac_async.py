"""Runs async functions on one event loop, so that a module's clients and locks serve every call."""

from __future__ import annotations

import asyncio
import atexit
import warnings
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from agac_size import YieldedItems

_loop: asyncio.AbstractEventLoop | None = None


def run(result: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    """Waits for an awaitable, or gathers the items of an async generator into a list."""
    global _loop
    if _loop is None or _loop.is_closed():
        _loop = current_or_new_loop()
        atexit.register(cancel_tasks, _loop)
    # Another tool's own `asyncio.run` leaves the thread without a loop.
    asyncio.set_event_loop(_loop)
    return _loop.run_until_complete(collect(result))


async def collect(result: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    if isinstance(result, AsyncIterator):
        items = YieldedItems()
        async for item in result:
            items.add(item)
        return items.all
    return await result


def current_or_new_loop() -> asyncio.AbstractEventLoop:
    """Prefers the thread's loop, since objects that a module made on import may be bound to it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            loop = asyncio.get_event_loop()
    except RuntimeError:
        return asyncio.new_event_loop()
    return asyncio.new_event_loop() if loop.is_closed() else loop


def cancel_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Lets the tasks that tools left behind run their cleanup."""
    if loop.is_closed():
        return
    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks))
    loop.run_until_complete(loop.shutdown_asyncgens())
