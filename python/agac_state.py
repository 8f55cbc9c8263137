"""Tells whether a module could have cached something that a function read."""

from __future__ import annotations

import enum
import os
import re
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

IMMUTABLE = (
    *(type(None), str, bytes, int, float, complex, frozenset, range, enum.Enum),
    *(os.PathLike, re.Pattern, ModuleType, BuiltinFunctionType),
)
# The instances of these modules' classes hold no data of a tool's.
INERT_MODULES = {"__future__", "datetime", "decimal", "logging", "typing"}
UNSET = object()


def holds_state(module: ModuleType, initial: dict[str, Any]) -> bool:
    """`initial` holds the module's globals as its import left them. In doubt, the answer is yes."""
    return any(
        value is not initial.get(name, UNSET) or not is_constant(value, module.__name__)
        for name, value in list(vars(module).items())
        if not (name.startswith("__") and name.endswith("__"))
    )


def is_constant(value: Any, module_name: str) -> bool:
    # `isinstance` would run the code of a lazy proxy.
    kind = type(value)
    if issubclass(kind, IMMUTABLE) or kind.__module__ in INERT_MODULES:
        return True
    if kind is tuple:
        return all(is_constant(item, module_name) for item in value)
    if kind is FunctionType or issubclass(kind, type):
        # One that is defined elsewhere is judged with its own module.
        if value.__module__ != module_name:
            return getattr(value, "__wrapped__", None) is None
        if kind is FunctionType and not value.__closure__ and not vars(value):
            defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
            return is_constant(defaults, module_name)
    return False
