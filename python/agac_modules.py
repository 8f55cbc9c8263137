"""Imports a project's tool files into one process.

Each tool file has its own `sys.path` and working directory, and finds the modules that it would
find if it ran alone. Tools that reach the same file share that module and its state.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import machinery, util
from types import ModuleType

from agac_project import Project, is_within

RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.", re.MULTILINE)

# Where a top-level module comes from: its file, or the folders of a namespace package.
Origin = tuple[str, ...]


@dataclass
class ToolFile:
    """The import state of one tool file, which is restored before each call to it."""

    sys_path: list[str]
    working_directory: str
    module: ModuleType | None = None
    # What each top-level name has meant to this file. As in any Python process, that stays fixed.
    origins: dict[str, Origin] = field(default_factory=dict)


class ToolModules:
    """Loads tool files, and swaps the modules that have the same name for different tools."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.installed_path = list(sys.path)
        self.files: dict[str, ToolFile] = {}
        self.current = ToolFile(list(sys.path), project.root)
        # The origin of each of the project's top-level modules in `sys.modules`.
        self.active: dict[str, Origin] = {}
        # By name and origin, the modules (with their submodules) that were removed from
        # `sys.modules` to make room for another module of the same name.
        self.set_aside: dict[str, dict[Origin, dict[str, ModuleType]]] = {}
        sys.meta_path.append(self)

    def load(self, file: str) -> ModuleType:
        """Imports the file if need be, and sets the process up for a call to it."""
        if file not in self.files:
            # The project comes last, so that a tool file named `json.py` hides nothing.
            project_folders = [os.path.dirname(file), *self.project.tool_folders, self.project.root]
            path = [*self.installed_path, *dict.fromkeys(project_folders)]
            self.files[file] = ToolFile(path, self.project.root)
        tool = self.files[file]
        self.switch_to(tool)
        if tool.module is None:
            tool.module = importlib.import_module(self.module_name_for(file))
            tool.working_directory = os.getcwd()
        return tool.module

    def switch_to(self, tool: ToolFile) -> None:
        os.chdir(tool.working_directory)
        if tool is self.current:
            return
        self.current.sys_path = list(sys.path)
        self.current = tool
        sys.path[:] = tool.sys_path
        for name in list(self.set_aside):
            self.before_import(name)

    def before_import(self, name: str) -> None:
        """Makes a top-level name mean the current tool's module, if several have that name."""
        if name not in self.active and name not in self.set_aside:
            return
        wanted = self.current.origins.get(name)
        if wanted is None:
            wanted = origin_of(machinery.PathFinder.find_spec(name))
        if not wanted:
            return
        self.current.origins[name] = wanted
        if self.active.get(name) == wanted:
            return
        by_origin = self.set_aside.setdefault(name, {})
        if name in self.active:
            loaded = [other for other in list(sys.modules) if other.partition(".")[0] == name]
            by_origin[self.active.pop(name)] = {other: sys.modules.pop(other) for other in loaded}
        if wanted in by_origin:
            sys.modules.update(by_origin.pop(wanted))
            self.active[name] = wanted

    def after_import(self, name: str) -> None:
        """Notes where a top-level module came from, if it is the project's."""
        spec = getattr(sys.modules.get(name), "__spec__", None)
        # The folders of a namespace package follow `sys.path`, so it is identified by the folders
        # that it had when it was first imported.
        if name in self.active and not getattr(spec, "has_location", False):
            return
        origin = origin_of(spec)
        if origin == self.active.get(name) or any(map(self.project.contains, origin)):
            self.active[name] = origin
            self.current.origins[name] = origin

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        """Looks in the folders on other tool files' paths, as the last resort of an import."""
        if path is not None:
            return None
        others = [entry for tool in self.files.values() for entry in tool.sys_path]
        return machinery.PathFinder.find_spec(name, [*dict.fromkeys(others)])

    def module_name_for(self, file: str) -> str:
        """Returns the name under which to import a tool file.

        That is the file's stem if importing the stem finds this file, so that a sibling's import
        shares its state. Otherwise it is a name within a synthetic package for its tool folder.
        """
        folder, base = os.path.split(file)
        stem = base[: -len(".py")]
        with open(file, "rb") as source:
            has_relative_import = RELATIVE_IMPORT.search(source.read())
        if not has_relative_import and stem.isidentifier():
            self.before_import(stem)
            known = sys.modules.get(stem)
            spec = known.__spec__ if known else util.find_spec(stem)
            if spec and spec.origin == file:
                return stem
        package_folder = next(
            (tools for tools in self.project.tool_folders if is_within(file, tools)), folder
        )
        package = "agac_tools_" + re.sub(r"\W", "_", package_folder)
        if package not in sys.modules:
            sys.modules[package] = ModuleType(package)
            sys.modules[package].__path__ = [package_folder]
        relative_stem = os.path.relpath(file, package_folder)[: -len(".py")]
        return ".".join([package, *relative_stem.split(os.sep)])


def origin_of(spec: machinery.ModuleSpec | None) -> Origin:
    """Returns where a module comes from, which is empty if it is missing or built in."""
    if not isinstance(spec, machinery.ModuleSpec):
        return ()
    if spec.has_location and spec.origin:
        return (os.path.abspath(spec.origin),)
    return tuple(map(os.path.abspath, spec.submodule_search_locations or ()))
