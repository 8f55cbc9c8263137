"""Stops a generator whose items exceed the size limit on a result, before they fill the memory."""

from __future__ import annotations

import contextlib
from typing import Any, ClassVar

from agac_json import encode

# The most items that are measured together.
MAX_BATCH = 1000


class ResultTooLarge(Exception):
    """The worker answers this with {"too_large": null}."""


class YieldedItems:
    """Gathers what a generator yields, and raises `ResultTooLarge` if that exceeds the limit."""

    # The limit of the current call, in "bytes" and "values".
    limit: ClassVar[dict[str, int]] = {}

    def __init__(self) -> None:
        self.all: list[Any] = []
        self.measured_count = 0
        self.measured_bytes = 0

    def add(self, item: Any) -> None:
        self.all.append(item)
        # Items are measured in batches that double in size, since encoding each alone is slow.
        unmeasured_count = len(self.all) - self.measured_count
        if unmeasured_count < min(self.measured_count, MAX_BATCH):
            return
        # An item that JSON cannot hold is reported when the whole result is encoded.
        with contextlib.suppress(TypeError, ValueError):
            self.measured_bytes += len(encode({"": self.all[self.measured_count :]}))
        self.measured_count = len(self.all)
        if self.measured_bytes > self.limit["bytes"] or self.measured_count > self.limit["values"]:
            raise ResultTooLarge
