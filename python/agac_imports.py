"""Hooks into Python's import system.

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

from agac_modules import Modules
from agac_project import Project
from agac_reads import Reads


class Imports:
    def __init__(self, modules: Modules, reads: Reads) -> None:
        self.modules = modules
        self.reads = reads
        # The top-level names under which a file of the project has been run.
        self.project_names: set[str] = set()
        self.plain_import = builtins.__import__
        self.plain_import_module = importlib.import_module

    def install(self) -> None:
        replace(builtins, "__import__", self.import_statement)
        replace(importlib, "import_module", self.import_module)
        skip_bytecode(self.modules.project)
        self.follow(machinery.SourceFileLoader)
        self.follow(machinery.ExtensionFileLoader)
        sys.meta_path.append(self)

    def follow(self, loader_class: Any) -> None:
        """Has what a project's module reads while it runs count for all that import it."""
        plain_exec = loader_class.exec_module

        def exec_module(loader: Any, module: ModuleType) -> None:
            file = os.path.abspath(loader.path)
            if not self.modules.project.holds(file):
                plain_exec(loader, module)
                return
            self.project_names.add(module.__name__.partition(".")[0])
            with self.reads.importing(file, module):
                plain_exec(loader, module)

        replace(loader_class, "exec_module", exec_module)

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        package = (globals or {}).get("__package__") if level else None
        return self.run(
            lambda: self.plain_import(name, globals, locals, fromlist or (), level),
            absolute("." * level + name, package),
            fromlist or (),
        )

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        return self.run(
            lambda: self.plain_import_module(name, package), absolute(name, package), ()
        )

    def run(self, load: Callable[[], ModuleType], name: str, members: Sequence[str]) -> ModuleType:
        top = name.partition(".")[0]
        self.modules.before_import(top)
        try:
            return load()
        finally:
            if top in self.project_names:
                self.modules.after_import(top)
                self.note_use(name, members)
            elif getattr(sys.modules.get(top), "__file__", "") is None:
                # A namespace package has no file, so it never reaches `exec_module`.
                self.modules.after_import(top)

    def note_use(self, name: str, members: Sequence[str]) -> None:
        """Notes the module, the packages above it, and those of `members` that are modules."""
        if "*" in members:
            members = getattr(sys.modules.get(name), "__all__", ())
        parts = name.split(".")
        names = [".".join(parts[: count + 1]) for count in range(len(parts))]
        for used in [*names, *(f"{name}.{member}" for member in members)]:
            self.reads.use(sys.modules.get(used))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        """Finds nothing. It notes where a missing module would have been, had it existed."""
        for folder in list(sys.path if path is None else path):
            if isinstance(folder, str):
                stem = os.path.join(folder, name.rpartition(".")[2])
                for file in (f"{stem}.py", os.path.join(stem, "__init__.py")):
                    self.reads.note("presence", file)


def skip_bytecode(project: Project) -> None:
    """The bytecode cache misses an edit that keeps a file's size and second."""
    cached_code = machinery.SourceFileLoader.get_code

    def get_code(loader: machinery.SourceFileLoader, name: str) -> CodeType | None:
        file = os.path.abspath(loader.path)
        if file in project.pinned:
            return loader.source_to_code(project.pinned[file], loader.path)
        if project.holds(file):
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return cached_code(loader, name)

    replace(machinery.SourceFileLoader, "get_code", get_code)


def absolute(name: str, package: str | None) -> str:
    try:
        return util.resolve_name(name, package)
    except ImportError:  # The import itself reports this.
        return name


def replace(owner: object, name: str, value: object) -> None:
    setattr(owner, name, value)
