"""Tells whether a module could have cached something that a function read.

If so, `agac_reads` counts that read for every function that uses the module.
"""

from __future__ import annotations

import enum
import os
import re
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

IMMUTABLE_TYPES = (
    *(type(None), str, bytes, int, float, complex, frozenset, range, enum.Enum),
    *(os.PathLike, re.Pattern, ModuleType, BuiltinFunctionType),
)
# The instances of these modules' classes are assumed to hold no data that a tool has read.
INERT_MODULES = {"__future__", "datetime", "decimal", "logging", "typing"}
UNSET = object()


def holds_state(module: ModuleType, initial_globals: dict[str, Any]) -> bool:
    """Whether any global of the module may hold data. If unsure, it returns True.

    `initial_globals` are the module's globals as its import left them.
    """
    return any(
        value is not initial_globals.get(name, UNSET) or not is_constant(value, module.__name__)
        for name, value in list(vars(module).items())
        if not (name.startswith("__") and name.endswith("__"))
    )


def is_constant(value: Any, module_name: str) -> bool:
    """Whether a global of the module named `module_name` is sure to hold no changing data."""
    # `isinstance` would run the code of a lazy proxy.
    value_type = type(value)
    if issubclass(value_type, IMMUTABLE_TYPES) or value_type.__module__ in INERT_MODULES:
        return True
    if value_type is tuple:
        return all(is_constant(item, module_name) for item in value)
    if value_type is FunctionType or issubclass(value_type, type):
        # A function or class from another module is judged with that module, unless it is a
        # wrapper, which may hold a cache.
        if value.__module__ != module_name:
            return getattr(value, "__wrapped__", None) is None
        if value_type is FunctionType and not value.__closure__ and not vars(value):
            defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
            return is_constant(defaults, module_name)
    return False
