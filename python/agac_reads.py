"""Works out which project files each function depends on, and reports them to agac.

A function depends on what it reads while it runs, on the project's modules that it imports, and
on what those read as they were imported. A module that holds state may cache what one function
read and hand it to another, so the functions that use such a module share their reads.

Each line of the report is {"file", "name", "access", "path", "found"}; `workers/python/report.rs`
reads it. Lines are written at once, so that they outlast a crash, and forked children write too.
"""

from __future__ import annotations

import contextlib
import gc
import io
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any, Literal, NamedTuple

from agac_native import OpenedFiles
from agac_project import Project
from agac_state import holds_state

Access = Literal["content", "database", "presence", "listing", "written"]

# How many of the files that are open for both reading and writing are checked around each call.
MAX_UPDATABLE = 64

# A size and a time that no file has, so that what rests on them is redone.
NO_SUCH_VERSION = (0, -1)

# Linux stamps files by this clock, which lags the exact one. Python has no name for it.
CLOCK_REALTIME_COARSE = 5


class Event(NamedTuple):
    access: Access
    path: str
    # What was there at the time. See `look_at`.
    found: Any


@dataclass(eq=False)
class Reader:
    """A function, or the top-level code of a module."""

    events: list[Event] = field(default_factory=list)
    known: set[Event] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)

    def add(self, event: Event) -> None:
        if event not in self.known:
            self.known.add(event)
            self.events.append(event)
            if event.access == "written":
                self.written.add(event.path)
            elif event.access == "listing":
                self.listed.add(event.path)


@dataclass(eq=False)
class Module(Reader):
    module: ModuleType | None = None
    source: Reader = field(default_factory=Reader)
    imports: set[Module] = field(default_factory=set)
    # Its globals when its import ended.
    initial: dict[str, Any] = field(default_factory=dict)
    # The readers whose data it may have cached.
    may_cache: set[Reader] = field(default_factory=set)

    def with_imports(self) -> set[Module]:
        found = {self}
        pending = [self]
        while pending:
            new = pending.pop().imports - found
            found |= new
            pending += new
        return found


@dataclass(eq=False)
class Function(Reader):
    file: str = ""
    name: str = ""
    home: Module = field(default_factory=Module)
    reported: set[Event] = field(default_factory=set)
    # How many events of each other reader it has taken over.
    taken: dict[tuple[Reader, bool], int] = field(default_factory=dict)


class ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_paused = False


class Reads:
    def __init__(self, project: Project, report: int) -> None:
        self.project = project
        self.report = report
        self.modules: dict[str, Module] = {}
        self.functions: dict[tuple[str, str], Function] = {}
        self.function: Function | None = None
        self.being_imported: list[Module] = []
        self.updatable: dict[str, Any] = {}
        # The project's links that have been resolved, by the real paths that they lead to.
        self.links: dict[str, set[str]] = {}
        # When the current call or import first started another program.
        self.child_started: int | None = None
        # Whether any call or import has started another process, which may still be running.
        self.has_started_children = False
        self.is_exiting = False
        self.thread = ThreadState()
        self.opened = OpenedFiles(project)
        self.opened_since = file_clock()
        # Whether code that can open files with no audit event has been loaded.
        self.has_native_code = False

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What the worker itself opens does not count."""
        was_paused = self.thread.is_paused
        self.thread.is_paused = True
        try:
            yield
        finally:
            self.thread.is_paused = was_paused

    @contextlib.contextmanager
    def calling(self, file: str, name: str, home: ModuleType) -> Iterator[None]:
        function = self.functions.get((file, name))
        if function is None:
            module = self.modules.get(file_of(home)) or Module()
            function = self.functions[file, name] = Function(file=file, name=name, home=module)
        self.function = function
        self.check_opened(by_reader=False)
        self.report_inherited(function)
        events_before = len(function.events)
        self.child_started = None
        self.check_updatable(by_reader=False)
        try:
            yield
        finally:
            self.check_opened(by_reader=True)
            self.child_started = None
            self.check_updatable(by_reader=True)
            if len(function.events) > events_before:
                self.share(function, function.home)
            self.report_inherited(function)

    @contextlib.contextmanager
    def importing(self, file: str, module: ModuleType) -> Iterator[None]:
        record = self.modules.setdefault(file, Module())
        record.module = module
        with self.paused():
            found = look_at("content", file)
            if self.project.is_edited(file):
                found = NO_SUCH_VERSION
            record.source.add(Event("content", file, found))
        self.use(module)
        self.check_opened(by_reader=bool(self.function or self.being_imported))
        self.being_imported.append(record)
        try:
            yield
        finally:
            self.check_opened(by_reader=True)
            self.check_updatable(by_reader=True)
            self.being_imported.remove(record)
            if not (self.function or self.being_imported):
                self.child_started = None
            record.initial = dict(vars(module))
            if record.events:
                self.share(record, record)

    def exiting(self) -> None:
        """What exit handlers write from now on, such as a cache, is every function's own."""
        self.check_updatable(by_reader=False)
        self.is_exiting = True

    def finish(self) -> None:
        """Python writes out the files that are still open only after the last exit handler."""
        for file in gc.get_objects() if self.updatable else ():
            if type(file) in (io.TextIOWrapper, io.BufferedRandom):
                with contextlib.suppress(OSError, ValueError):
                    file.flush()
        self.check_updatable(by_reader=True)

    def use(self, module: ModuleType | None) -> None:
        """Notes that the project's code nearest on the stack imports `module`."""
        used = self.modules.get(file_of(module))
        if used is None:
            return
        frame: FrameType | None = sys._getframe(1)
        while frame:
            file = frame.f_globals.get("__file__")
            importer = self.modules.get(os.path.abspath(file)) if isinstance(file, str) else None
            if importer:
                importer.imports.add(used)
                return
            frame = frame.f_back
        if self.function:
            self.function.home.imports.add(used)

    def note(self, access: Access, target: Any, *, is_updatable: bool = False) -> None:
        """Notes an access to `target`, if that is a path in the project. It never raises."""
        if self.thread.is_paused or not isinstance(target, (str, bytes, os.PathLike)):
            return
        with self.paused(), contextlib.suppress(Exception):
            for path in self.project_paths(os.path.abspath(os.fsdecode(target))):
                if access != "written" and self.is_written_by_child(path):
                    self.record("written", path)
                if is_updatable:
                    self.track_updatable(path)
                self.record(access, path)

    def note_link(self, target: Any) -> None:
        """Notes that a link is resolved, after which its files are used under their real paths."""
        if self.thread.is_paused:
            return
        with self.paused(), contextlib.suppress(Exception):
            link = os.path.abspath(os.fsdecode(target))
            for path in self.project_paths(link) if os.path.islink(link) else ():
                self.links.setdefault(os.path.realpath(link), set()).add(path)

    def note_child(self) -> None:
        self.has_started_children = True
        if self.child_started is None:
            self.child_started = file_clock()

    def project_paths(self, path: str) -> list[str]:
        """The names that the project has for `path`: its own, and those through resolved links."""
        paths = [path]
        folder = path
        while self.links and folder != os.path.dirname(folder):
            paths += [link + path[len(folder) :] for link in self.links.get(folder, ())]
            folder = os.path.dirname(folder)
        return [path for path in paths if self.project.holds(path)]

    def is_written_by_child(self, path: str) -> bool:
        """Whether the file has changed since this call started a program, and no tool wrote it."""
        if self.child_started is None or not os.path.isfile(path):
            return False
        status = os.stat(path)
        changed = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
        return changed >= self.child_started and not any(
            path in function.written for function in self.functions.values()
        )

    def track_updatable(self, path: str) -> None:
        self.updatable.setdefault(path, version_of(path))
        if len(self.updatable) > MAX_UPDATABLE:
            oldest = next(iter(self.updatable))
            if self.updatable.pop(oldest) != version_of(oldest):
                self.record("written", oldest)

    def record(self, access: Access, path: str) -> None:
        importing = self.being_imported[-1] if self.being_imported else None
        if importing and access == "content" and importing is self.modules.get(path):
            return
        reader = importing or self.function
        if reader and access == "listing" and path in reader.listed:
            return
        event = Event(access, path, look_at(access, path))
        if self.is_exiting:
            for function in self.functions.values() if access == "written" else ():
                self.send(function, event)
            return
        if reader:
            reader.add(event)
        if self.function:
            self.send(self.function, event)

    def check_updatable(self, *, by_reader: bool) -> None:
        """A file such as a database counts as written if it changed while the reader ran."""
        for path, before in list(self.updatable.items()):
            with self.paused():
                self.updatable[path] = version_of(path)
            if by_reader and self.updatable[path] != before:
                self.note("written", path)

    def check_opened(self, *, by_reader: bool) -> None:
        """Notes the files that native code or another program may have read for the reader."""
        since = self.opened_since
        self.opened_since = file_clock()
        paths = self.opened.take()
        if not by_reader or not (self.has_native_code or self.child_started is not None):
            return
        for path in sorted(paths - self.modules.keys()):
            with self.paused(), contextlib.suppress(OSError):
                status = os.stat(path)
                # A file that has changed meanwhile was opened to be written.
                if stat.S_ISREG(status.st_mode) and status.st_ctime_ns < since:
                    self.track_updatable(path)
                    self.record("content", path)

    def share(self, reader: Reader, home: Module) -> None:
        with self.paused():
            for record in home.with_imports():
                if record is reader or reader in record.may_cache:
                    continue
                if record.module and holds_state(record.module, record.initial):
                    record.may_cache.add(reader)

    def report_inherited(self, function: Function) -> None:
        for record in function.home.with_imports():
            self.take_over(function, record.source, with_writes=True)
            self.take_over(function, record, with_writes=True)
            for reader in record.may_cache - {function}:
                self.take_over(function, reader, with_writes=False)

    def take_over(self, function: Function, reader: Reader, *, with_writes: bool) -> None:
        start = function.taken.get((reader, with_writes), 0)
        events = reader.events[start:]
        function.taken[reader, with_writes] = start + len(events)
        for event in events:
            if with_writes or event.path not in reader.written:
                self.send(function, event)

    def send(self, function: Function, event: Event) -> None:
        if event in function.reported:
            return
        function.reported.add(event)
        line = {
            "file": function.file,
            "name": function.name,
            "access": event.access,
            "path": self.project.relative(event.path),
            "found": event.found,
        }
        os.write(self.report, json.dumps(line).encode() + b"\n")


def file_of(module: ModuleType | None) -> str:
    file = getattr(module, "__dict__", {}).get("__file__")
    return os.path.abspath(file) if isinstance(file, str) else ""


def file_clock() -> int:
    """The time that a file would be stamped with now."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(CLOCK_REALTIME_COARSE)
    return time.time_ns()


def look_at(access: Access, path: str) -> Any:
    """A folder's names, whether a path exists, or a file's size and time. None if it is missing."""
    try:
        if access == "written":
            return None
        if access == "listing":
            return tuple(os.listdir(path))
        status = os.stat(path)
    except OSError:
        return None
    if access == "presence" or not stat.S_ISREG(status.st_mode):
        return True
    return (status.st_size, status.st_mtime_ns)


def version_of(path: str) -> Any:
    """It changes with a write to the file, or to the log that SQLite keeps beside it."""
    log = look_at("content", f"{path}-wal")
    return (look_at("content", path), log if isinstance(log, tuple) and log[0] else None)
