"""Hooks into Python's import system, to learn which of the project's modules each function uses.

The audit event `import` is raised only for a module's first import. Tools share a process, so the
later imports matter too, and only a wrapper around `__import__` sees those.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import machinery, util
from types import CodeType, ModuleType
from typing import Any

from agac_modules import ToolModules
from agac_project import Project
from agac_reads import AccessTracker


class ImportHooks:
    """Reports imports to the tracker, and gives each tool file its own modules."""

    def __init__(self, modules: ToolModules, tracker: AccessTracker) -> None:
        self.modules = modules
        self.tracker = tracker
        # The top-level names under which a file of the project has been run.
        self.project_names: set[str] = set()
        self.original_import = builtins.__import__
        self.original_import_module = importlib.import_module

    def install(self) -> None:
        patch_attribute(builtins, "__import__", self.import_statement)
        patch_attribute(importlib, "import_module", self.import_module)
        skip_bytecode(self.modules.project)
        self.hook_loader(machinery.SourceFileLoader)
        self.hook_loader(machinery.ExtensionFileLoader)
        sys.meta_path.append(self)

    def hook_loader(self, loader_class: Any) -> None:
        """Tracks what a project's module reads on import, which counts for all its importers."""
        original_exec = loader_class.exec_module

        def exec_module(loader: Any, module: ModuleType) -> None:
            file = os.path.abspath(loader.path)
            if not self.modules.project.contains(file):
                original_exec(loader, module)
                return
            self.project_names.add(module.__name__.partition(".")[0])
            with self.tracker.importing(file, module):
                original_exec(loader, module)

        patch_attribute(loader_class, "exec_module", exec_module)

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Replaces `__import__`."""
        package = (globals or {}).get("__package__") if level else None
        return self.tracked_import(
            lambda: self.original_import(name, globals, locals, fromlist or (), level),
            absolute_name("." * level + name, package),
            fromlist or (),
        )

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        """Replaces `importlib.import_module`."""
        return self.tracked_import(
            lambda: self.original_import_module(name, package), absolute_name(name, package), ()
        )

    def tracked_import(
        self, load: Callable[[], ModuleType], name: str, members: Sequence[str]
    ) -> ModuleType:
        """Calls `load` to import `name`, with the bookkeeping that goes before and after."""
        top_level = name.partition(".")[0]
        self.modules.before_import(top_level)
        try:
            return load()
        finally:
            if top_level in self.project_names:
                self.modules.after_import(top_level)
                self.note_use(name, members)
            elif getattr(sys.modules.get(top_level), "__file__", "") is None:
                # A namespace package has no file, so it never reaches `exec_module`.
                self.modules.after_import(top_level)

    def note_use(self, name: str, members: Sequence[str]) -> None:
        """Notes the module, the packages above it, and those of `members` that are modules."""
        if "*" in members:
            members = getattr(sys.modules.get(name), "__all__", ())
        parts = name.split(".")
        names = [".".join(parts[: count + 1]) for count in range(len(parts))]
        for used in [*names, *(f"{name}.{member}" for member in members)]:
            self.tracker.note_import(sys.modules.get(used))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        """Finds nothing. It notes where a missing module would have been, had it existed."""
        for folder in list(sys.path if path is None else path):
            if isinstance(folder, str):
                stem = os.path.join(folder, name.rpartition(".")[2])
                for file in (f"{stem}.py", os.path.join(stem, "__init__.py")):
                    self.tracker.note("presence", file)


def skip_bytecode(project: Project) -> None:
    """Compiles project files from source, and never uses their cached bytecode.

    That cache does not notice an edit that keeps the file's size and is made in the same second.
    """
    cached_code = machinery.SourceFileLoader.get_code

    def get_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        file = os.path.abspath(loader.path)
        if file in project.pinned_sources:
            return loader.source_to_code(project.pinned_sources[file], loader.path)
        if project.contains(file):
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached_code(loader, name)

    patch_attribute(machinery.SourceFileLoader, "get_code", get_code)


def absolute_name(name: str, package: str | None) -> str:
    """Resolves the name of a relative import."""
    try:
        return util.resolve_name(name, package)
    except ImportError:  # The import itself reports this.
        return name


def patch_attribute(owner: object, name: str, value: object) -> None:
    """Patches an attribute, in a way that the type checker accepts."""
    setattr(owner, name, value)
