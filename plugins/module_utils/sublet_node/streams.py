"""The standard streams, made so that losing one changes neither the work done nor the exit status."""

from __future__ import annotations

import errno
import io
import os
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Set once nothing that is written to standard output reaches anyone.
unread = threading.Event()


class _Lossy(io.FileIO):
    """After a failure it discards all the rest, so that what was written has no hole in it."""

    failed = False

    def write(self, data: Any) -> int:
        try:
            while not self.failed:
                if (count := super().write(data)) is not None:
                    return count
                select.select([], [self], [])  # Another program has made the pipe non-blocking.
        except OSError as error:
            self.failed = True
            if self.fileno() == 1:
                unread.set()
                if error.errno != errno.EPIPE:  # A reader such as head has had enough, and knows it.
                    print(f"The result was not written to standard output: {error.strerror}.", file=sys.stderr)
        return len(data)


def guard() -> None:
    """Leaves alone a stream that has been replaced, by an earlier call or by a program that embeds the tasks."""
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:  # Or the next file to be opened would take its number, and our output.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if sys.stdout is None:
        unread.set()
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if (old := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, "w", errors="backslashreplace"))  # noqa: SIM115
        elif old is getattr(sys, f"__{name}__"):
            errors = "backslashreplace" if old.errors == "strict" else old.errors
            buffer = io.BufferedWriter(_Lossy(descriptor, "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, old.encoding, errors, line_buffering=True))
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115


@contextmanager
def while_read(end: Callable[[], None]) -> Iterator[None]:
    """For a command whose only work is its output: calls `end` once nobody reads, even if there is nothing to write."""
    over, output = threading.Event(), select.poll()
    output.register(1, 0)

    def watch() -> None:
        while not over.wait(0.2):
            if unread.is_set() or any(seen & (select.POLLERR | select.POLLHUP) for _, seen in output.poll(0)):
                unread.set()
                end()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception:
        if not unread.is_set():  # Else `end` is the cause.
            raise
    finally:
        over.set()
