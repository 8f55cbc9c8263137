"""Watches the children that `multiprocessing` starts with `spawn` or `forkserver`.

Unlike a forked child, such a child has none of the worker's hooks. The first data that it unpickles
therefore runs this file, which installs them.
"""

from __future__ import annotations

import os
import runpy
import sys
from multiprocessing import reduction, spawn
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agac_reads import Function, Reads


class ChildSetup:
    """Unpickling it has a child report its reads as those of `function`."""

    def __init__(self, reads: Reads, function: Function) -> None:
        self.reads = reads
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        settings = {
            "root": self.reads.project.root,
            "tool_folders": self.reads.project.tool_folders,
            "report": reduction.DupFd(self.reads.report),
            "file": self.function.file,
            "name": self.function.name,
        }
        return (runpy.run_path, (__file__, {"SETTINGS": settings}, "agac_child"))


def watch_children(reads: Reads) -> None:
    if sys.platform == "win32":
        return
    plain = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = plain(name)
        reads.has_started_children = True
        if reads.function:
            data["agac"] = ChildSetup(reads, reads.function)
        return data

    spawn.get_preparation_data = get_preparation_data


def watch_this_child(root: str, tool_folders: list[str], report: Any, file: str, name: str) -> None:
    sys.path.insert(0, os.path.dirname(__file__))
    from agac_hooks import Hooks
    from agac_imports import skip_bytecode
    from agac_project import Project
    from agac_reads import Function, Reads

    reads = Reads(Project(root, tool_folders), report.detach())
    reads.function = Function(file=file, name=name)
    skip_bytecode(reads.project)
    Hooks(reads).install()


if __name__ == "agac_child":
    watch_this_child(**globals()["SETTINGS"])
