"""The decorators and types that a project's Python tools import.

agac supplies this package under the name of its predecessor, Agent Actions, so that existing tools
need no change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, TypeVar

__version__ = "2.0.0"

F = TypeVar("F", bound=Callable[..., Any])

_validations: dict[str, tuple[Callable[..., Any], str]] = {}


class Granularity(str, Enum):
    """Whether a tool is called for each record, or once with all the records of a file."""

    RECORD = "record"
    FILE = "file"


class FileUDFResult:
    """The rows that a file tool made, each with the inputs that it came from."""

    def __init__(self, outputs: Iterable[dict[str, Any]]) -> None:
        self.outputs = list(outputs)
        for number, output in enumerate(self.outputs):
            if not isinstance(output, dict) or "source_index" not in output:
                raise ValueError(f"outputs[{number}] needs a 'source_index' (None: an aggregate)")
            if not isinstance(output.get("data"), dict):
                raise ValueError(f"outputs[{number}] needs a dict as its 'data'")  # noqa: TRY004
            index = output["source_index"]
            indexes = index if isinstance(index, (list, tuple)) else [index]
            if index is not None and not (indexes and all(map(_is_position, indexes))):
                raise ValueError(
                    f"outputs[{number}] has the source_index {index!r}; "
                    "give a position from 0, a list of them, or None"
                )


def _is_position(index: Any) -> bool:
    return hasattr(index, "__index__") and not isinstance(index, bool) and index >= 0


def udf_tool(func: Any = None, *, granularity: Granularity = Granularity.RECORD) -> Any:
    """Marks a tool. The action's own `granularity` decides how it is called."""
    return func if func is not None else lambda marked: marked


def reprompt_validation(feedback_message: str) -> Callable[[F], F]:
    """Marks a check for `reprompt.validation`. The message goes to the model when it fails."""

    def register(func: F) -> F:
        _validations[func.__name__] = (func, feedback_message)
        return func

    return register


def get_validation_function(name: str) -> tuple[Callable[..., Any], str]:
    """Returns the function that `reprompt_validation` marked under this name, and its message."""
    if name not in _validations:
        raise ValueError(f"no validation is named {name!r}; there are {sorted(_validations)}")
    return _validations[name]


def list_validation_functions() -> list[str]:
    """Returns the names of the functions that `reprompt_validation` has marked."""
    return sorted(_validations)


def expectation_check(
    name: str, params: Iterable[str] = (), required: Iterable[str] = (), scope: str = "field"
) -> Callable[[F], F]:
    """Marks a rule type for `expect`. agac reads the arguments from the source."""
    return lambda marked: marked
