"""Turns what a project's function returned into a line of JSON for agac.

It accepts more types than `json` does, and writes a `Decimal` with all of its digits.
"""

from __future__ import annotations

import decimal
import enum
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping, MappingView
from typing import Any

# `json` cannot write a number from its digits. They pass through it as a string with this prefix.
DIGITS_MARK = uuid.uuid4().hex
MARKED_DIGITS = re.compile(f'"{DIGITS_MARK}([^"]+)"')
# Beyond this power of ten, a decimal is written with an exponent.
MAX_PLAIN_EXPONENT = 100


def encode(reply: dict[str, Any]) -> bytes:
    try:
        text = json.dumps(reply, default=as_json, allow_nan=False)
    except ValueError:
        # JSON has no NaN or infinity. They become null, as they do in pandas and JavaScript.
        text = json.dumps(reply, default=as_json)
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    return MARKED_DIGITS.sub(r"\1", text).encode()


def as_json(value: Any) -> Any:
    """Converts a value that `json` cannot write, if it is of a kind that tools commonly return."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, MappingView) and isinstance(value, Iterable):
        return list(value)
    if hasattr(value, "__dataclass_fields__") and not isinstance(value, type):
        import dataclasses  # Already imported by whoever made the value.

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if isinstance(value, decimal.Decimal):
        if not value.is_finite():
            return None
        is_plain = abs(value.adjusted()) <= MAX_PLAIN_EXPONENT
        return DIGITS_MARK + format(value, "f" if is_plain else "e")
    if isinstance(value, (uuid.UUID, os.PathLike)):
        return str(value)
    for method in ("isoformat", "tolist", "model_dump"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"the result holds a {type(value).__name__}, which JSON cannot")
