"""Stops a generator whose items pass the limit on a result, before they fill the memory."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar

from agac_json import encode

# The most items that are measured together.
MAX_BATCH = 1000


class ResultTooLarge(Exception):
    pass


class Items:
    """What a generator has yielded."""

    # The limit of the current call, in "bytes" and "values".
    limit: ClassVar[dict[str, int]] = {}

    def __init__(self) -> None:
        self.all: list[Any] = []
        self.measured = 0
        self.bytes = 0

    def add(self, item: Any) -> None:
        self.all.append(item)
        if len(self.all) - self.measured < min(self.measured, MAX_BATCH):
            return
        # An item that JSON cannot hold is reported when the whole result is encoded.
        with contextlib.suppress(TypeError, ValueError):
            self.bytes += len(encode({"": self.all[self.measured :]}))
        self.measured = len(self.all)
        if self.bytes > self.limit["bytes"] or self.measured > self.limit["values"]:
            raise ResultTooLarge
