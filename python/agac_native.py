"""Sees the project files that native code and other programs open, which raises no audit event.

It needs Linux's inotify, which does not say who opened a file. A file that something else opens
during a call is therefore attributed to the function. That can cause one needless redo.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import struct
import sys
from collections.abc import Iterator

from agac_project import Project

# These come from <sys/inotify.h>. An event is a watch, a mask, a cookie and the length of a name.
IN_OPEN = 0x20
EVENT = struct.Struct("iIII")

# Each folder takes one of the user's watches, of which there may be as few as 8,192.
MAX_FOLDERS = 1000
READ_BUFFER_BYTES = 1 << 16

# agac's own commands open the workflow's files, and Python's imports are seen anyway.
SKIPPED_FOLDERS = {"agent_config", "prompt_store", "node_modules", "__pycache__"}
SKIPPED_IN_AGENT_IO = {"store", "logs", "sandbox", "target"}
SKIPPED_FILES = {"agent_actions.yml", ".env"}
# A folder with one of these in it is an environment or a cache.
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}


class OpenedFiles:
    """Watches the project's data folders. Without inotify, it reports nothing."""

    def __init__(self, project: Project) -> None:
        # The watched folders, by their watch descriptors.
        self.folders: dict[int, str] = {}
        self.inotify = -1
        self.worker_pid = os.getpid()
        if sys.platform == "linux":
            # Python may lack `ctypes`, and the C library may lack inotify.
            with contextlib.suppress(ImportError, OSError, AttributeError):
                self.watch(project.root)

    def watch(self, root: str) -> None:
        import ctypes

        libc = ctypes.CDLL(None)
        self.inotify = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder in itertools.islice(data_folders(root), MAX_FOLDERS):
            watch = libc.inotify_add_watch(self.inotify, os.fsencode(folder), IN_OPEN)
            self.folders[watch] = folder

    def take(self) -> set[str]:
        """Returns the paths that have been opened since the last call of this method."""
        paths: set[str] = set()
        # A forked child shares the queue, and leaves it to the worker.
        while self.inotify >= 0 and os.getpid() == self.worker_pid:
            try:
                events = os.read(self.inotify, READ_BUFFER_BYTES)
            except OSError:
                break
            paths.update(self.paths_in(events))
        return paths

    def paths_in(self, events: bytes) -> Iterator[str]:
        offset = 0
        while offset < len(events):
            watch, _mask, _cookie, length = EVENT.unpack_from(events, offset)
            offset += EVENT.size
            name = os.fsdecode(events[offset : offset + length].rstrip(b"\0"))
            offset += length
            if name and name not in SKIPPED_FILES and watch in self.folders:
                yield os.path.join(self.folders[watch], name)


def data_folders(root: str) -> Iterator[str]:
    """Yields the project's folders that may hold data, the shallowest first."""
    pending = [root]
    for folder in pending:
        try:
            with os.scandir(folder) as found:
                entries = list(found)
        except OSError:
            continue
        if folder != root and any(entry.name in ENVIRONMENT_MARKS for entry in entries):
            continue
        yield folder
        skipped = SKIPPED_IN_AGENT_IO if os.path.basename(folder) == "agent_io" else SKIPPED_FOLDERS
        for entry in entries:
            if entry.is_dir() and not entry.name.startswith(".") and entry.name not in skipped:
                pending.append(entry.path)
