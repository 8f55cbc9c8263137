"""Tells a project's own files from those of Python, of installed packages and of agac."""

from __future__ import annotations

import os

HERE = os.path.dirname(os.path.abspath(__file__))
FOREIGN_FOLDERS = {"site-packages", "dist-packages", "__pycache__"}


class Project:
    def __init__(self, root: str, tool_folders: list[str]) -> None:
        self.root = os.path.abspath(root)
        self.tool_folders = [os.path.abspath(folder) for folder in tool_folders]
        # A tool may reach a folder by its real path, as `Path.resolve` does.
        self.real_root = os.path.realpath(self.root)
        homes = [self.root, *self.tool_folders]
        self.homes = list(dict.fromkeys([*homes, *map(os.path.realpath, homes)]))
        self.foreign = (HERE, os.path.dirname(os.__file__))
        # By path, the source files as the run found them. An edit takes effect in the next run.
        self.pinned: dict[str, bytes] = {}

    def holds(self, path: str) -> bool:
        """`path` must be absolute and normalized."""
        home = next((home for home in self.homes if is_within(path, home)), None)
        return (
            home is not None
            and FOREIGN_FOLDERS.isdisjoint(path[len(home) :].split(os.sep))
            and not any(is_within(path, folder) for folder in self.foreign)
        )

    def is_edited(self, path: str) -> bool:
        """Whether a pinned file no longer holds the text that is run."""
        if path not in self.pinned:
            return False
        try:
            with open(path, "rb") as file:
                return file.read() != self.pinned[path]
        except OSError:
            return True

    def relative(self, path: str) -> str:
        """The form of a path that stays the same when the project moves."""
        root = self.root if is_within(path, self.root) else self.real_root
        try:
            return os.path.relpath(path, root).replace(os.sep, "/")
        except ValueError:  # It is on another drive.
            return path


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(os.path.join(folder, ""))
