"""Runs a project's functions for agac.

Arguments: the file for the report of `agac_reads`, the project's root, then its tool folders.

Each line of standard input is a request, {"convention", "file", "name", "limit", "args"}, and gets
one line of standard output: {"value": ...}, {"raised": {"kind", "place", "traceback"}} or
{"too_large": null}. An empty line asks the worker to end. The argument of the first "load" holds
the project's source files as the run found them, by path and in Base64.
"""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit(f"agac needs Python 3.9 or later, and this is {sys.version.split()[0]}")

import atexit
import binascii
import faulthandler
import json
import os
import select
import signal
import traceback
from typing import Any

from agac_calls import CONVENTIONS
from agac_hooks import Hooks
from agac_imports import Imports
from agac_json import encode
from agac_modules import Modules
from agac_project import HERE, Project
from agac_reads import Reads
from agac_signals import StopSignals
from agac_size import Items, ResultTooLarge
from agac_spawn import watch_children


def outlive_nobody(requests: int, replies: int) -> None:
    """Has this process and all that it starts killed once agac's end of the pipe closes.

    The watcher is a process and not a thread, because a tool may hang while it holds the GIL.
    """
    if sys.platform == "win32":
        return
    if child := os.fork():
        os.waitpid(child, 0)
        return
    if not os.fork():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        for descriptor in (replies, 1, 2):
            os.close(descriptor)
        watch = select.poll()
        watch.register(requests, select.POLLHUP)
        watch.poll()
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def describe(error: BaseException, root: str) -> dict[str, Any]:
    """The exception, without the frames of this worker, the import system or `json`."""
    report = traceback.TracebackException.from_exception(error)
    library = os.path.dirname(os.__file__)
    plumbing = (os.path.join(library, name, "") for name in ("importlib", "json"))
    hidden = (HERE, "<frozen importlib", *plumbing)
    frames = [frame for frame in report.stack if not frame.filename.startswith(hidden)]
    report.stack = traceback.StackSummary.from_list(frames)
    inside = root + os.sep
    own = [f for f in frames if f.filename.startswith(inside) and "site-packages" not in f.filename]
    place = f"{own[-1].filename[len(inside) :]}:{own[-1].lineno}" if own else None
    text = "".join(report.format()).replace(f'File "{inside}', 'File "').rstrip()
    return {
        "kind": type(error).__name__,
        "place": place,
        "traceback": text.encode(errors="replace").decode(),
    }


class Worker:
    def __init__(self, root: str, tool_folders: list[str], report: int) -> None:
        self.pid = os.getpid()
        self.started_in = os.getcwd()
        self.project = Project(root, tool_folders)
        self.modules = Modules(self.project)
        self.reads = Reads(self.project, report)
        Imports(self.modules, self.reads).install()
        Hooks(self.reads).install()
        watch_children(self.reads)
        # Handlers run in reverse order, so this one follows those of the tools.
        atexit.register(self.reads.finish)

    def answer(self, line: bytes) -> bytes:
        try:
            reply = self.call(json.loads(line))
        except BaseException as error:  # noqa: BLE001
            self.end_if_forked(error)
            if isinstance(error, ResultTooLarge):
                return encode({"too_large": None})
            with self.reads.paused():
                return encode({"raised": describe(error, self.project.root)})
        self.end_if_forked(None)
        return reply

    def call(self, request: dict[str, Any]) -> bytes:
        file = os.path.normpath(os.path.join(self.started_in, request["file"]))
        self.reads.function = None
        Items.limit = request["limit"]
        if request["convention"] == "load" and request["args"]:
            self.pin(*request["args"])
        module = self.modules.load(file)
        function = getattr(module, request["name"])
        if request["convention"] == "load":
            return encode({"value": None})
        with self.reads.calling(request["file"], request["name"], module):
            value = CONVENTIONS[request["convention"]](function, *request["args"])
            return encode({"value": value})

    def pin(self, sources: dict[str, str]) -> None:
        for path, text in sources.items():
            file = os.path.normpath(os.path.join(self.started_in, path))
            self.project.pinned[file] = binascii.a2b_base64(text)

    def end_if_forked(self, error: object) -> None:
        """A child that a function forked ends where the function does, and never answers agac."""
        if os.getpid() == self.pid:
            return
        status = error.code if isinstance(error, SystemExit) else error
        try:
            if isinstance(status, BaseException):
                print(describe(status, self.project.root)["traceback"], file=sys.stderr)
            elif status is not None and not isinstance(status, int):
                print(status, file=sys.stderr)
        finally:
            os._exit(status if isinstance(status, int) else int(status is not None))


def main() -> None:
    report_file, root, *tool_folders = sys.argv[1:]
    del sys.argv[1:]
    # The pipes move aside, so that a tool can print, or read its input, and disturb nothing.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    outlive_nobody(requests, replies)
    faulthandler.enable()
    report = os.open(report_file, os.O_WRONLY | os.O_APPEND)
    worker = Worker(root, tool_folders, report)
    os.environ["PWD"] = worker.project.root
    signals = StopSignals(requests, worker.reads)
    signals.install()
    try:
        with open(requests, "rb") as reader, open(replies, "wb") as writer:
            while line := reader.readline().strip():
                signals.state = "calling"
                reply = worker.answer(line)
                signals.check_before_reply()
                writer.write(reply + b"\n")
                writer.flush()
                signals.state = "idle"
    finally:
        signals.state = "exiting"
        worker.reads.exiting()


if __name__ == "__main__":
    main()
