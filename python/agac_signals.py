"""Lets a call finish when a service manager signals agac and all its processes at once.

Once agac is stopping, it writes a space to the pipe of each worker that is in a call. If no such
notice follows a signal, the signal was meant for the worker alone, and ends it.
"""

from __future__ import annotations

import os
import select
import signal
import sys
from typing import Literal

from agac_reads import AccessTracker

# How long to wait after a signal for agac's notice that it is stopping.
NOTICE_SECONDS = 1.0
# By convention, a process that a signal ends exits with this plus the signal's number.
SIGNAL_EXIT_BASE = 128


class StopSignals:
    """Handles SIGHUP and SIGTERM according to what the worker is doing."""

    def __init__(self, requests: int, tracker: AccessTracker) -> None:
        self.requests = requests
        self.tracker = tracker
        self.state: Literal["idle", "calling", "exiting"] = "idle"
        # The signals for which `handle` was installed.
        self.handled_signals: list[int] = []
        self.blocked_before_fork: set[int] = set()

    def install(self) -> None:
        if sys.platform == "win32":
            return
        for number in (signal.SIGHUP, signal.SIGTERM):
            # Under `nohup`, SIGHUP is ignored and stays so.
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, self.handle)
                self.handled_signals.append(number)
        os.register_at_fork(
            before=self.before_fork, after_in_parent=self.unblock, after_in_child=self.reset_child
        )

    def handle(self, number: int, _frame: object) -> None:
        if self.state == "exiting":
            return
        if self.state == "idle":
            raise SystemExit(SIGNAL_EXIT_BASE + number)
        is_agac_stopping = select.select([self.requests], [], [], NOTICE_SECONDS)[0]
        # The signal has ended the children too, and a result that depends on them may be
        # incomplete.
        if not is_agac_stopping or self.tracker.has_started_children:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    def check_before_reply(self) -> None:
        """Ends the worker if agac is stopping and the signal may have ended a child unseen.

        The worker cannot see a signal whose handler a function has replaced.
        """
        is_replaced = any(
            signal.getsignal(number) != self.handle for number in self.handled_signals
        )
        may_be_incomplete = is_replaced and self.tracker.has_started_children
        if may_be_incomplete and select.select([self.requests], [], [], 0)[0]:
            os._exit(SIGNAL_EXIT_BASE + signal.SIGTERM)

    def before_fork(self) -> None:
        """Blocks the signals, as Python drops one that reaches a child with these handlers."""
        self.tracker.has_started_children = True
        self.blocked_before_fork = set(
            signal.pthread_sigmask(signal.SIG_BLOCK, self.handled_signals)
        )

    def unblock(self) -> None:
        signal.pthread_sigmask(
            signal.SIG_UNBLOCK, set(self.handled_signals) - self.blocked_before_fork
        )

    def reset_child(self) -> None:
        """Restores the default handlers, since `multiprocessing` ends its children with SIGTERM."""
        for number in self.handled_signals:
            if signal.getsignal(number) == self.handle:
                signal.signal(number, signal.SIG_DFL)
        self.unblock()
