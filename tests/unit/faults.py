"""A disk that fails, or a process that is killed, at a chosen system call of the node code's writes."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from sublet_node import files, layout
from sublet_node.findings import Refusal
from sublet_node.ledger import ledger

# With SUBLET_TEST_DEPTH=20, there are twenty times the examples, and a sweep skips no system call.
DEPTH = int(os.environ.get("SUBLET_TEST_DEPTH", "1"))
FAULTS = ("ENOSPC", "EIO", "disk fills", "killed before", "killed after")
_CALLS = ("fchmod", "fchown", "fsync", "link", "makedirs", "open", "rename", "rmdir", "unlink", "utime")


def examples(count):
    """Each is a whole loan, so only a deep run takes the time to shrink one that fails."""
    phases = [Phase.explicit, Phase.generate, *[Phase.shrink] * (DEPTH > 1)]
    return settings(max_examples=count * DEPTH, phases=phases, suppress_health_check=list(HealthCheck))


class Killed(BaseException):
    pass


class Disk:
    """Stands in for `os`. A killed process cleans nothing up, and a write that fails is left half done."""

    def __init__(self):
        self.fault, self.calls_left, self.struck = None, 0, False
        self.writing, self.synced, self.durable_ledger = "", [], b""

    @contextmanager
    def failing(self, fault=None, at=0):
        """Swallows what the fault causes."""
        self.fault, self.calls_left, self.struck = fault, at, False
        with pytest.MonkeyPatch.context() as patch:
            for module in (files, ledger):
                patch.setattr(module, "os", self)
                patch.setattr(module, "open", self._open_stream, raising=False)
            try:
                yield
            except (Killed, OSError, Refusal):
                if not self.struck:
                    raise

    def __getattr__(self, name):
        real = getattr(os, name)
        if name not in _CALLS:
            return real

        def call(*arguments, **options):
            if name == "open" and not arguments[1] & os.O_CREAT:
                return real(*arguments, **options)
            if name == "fsync":
                return self._attempt(name, lambda: self._sync(*arguments))
            if name == "open":
                self.writing = arguments[0]
            return self._attempt(name, lambda: real(*arguments, **options))

        return call

    def _attempt(self, name, act, partly=lambda: None):
        if self.struck and self.fault.startswith("killed"):
            raise Killed
        strikes = self.fault is not None and self.calls_left == 0
        self.calls_left -= 1
        self.struck |= strikes
        if self.fault == "disk fills":
            # /run is another filesystem.
            strikes = self.struck and name in ("open", "write") and Path(layout.LEDGER_COPY).name not in self.writing
        if not strikes:
            return act()
        if self.fault == "killed after":
            act()
        else:
            partly()
        if self.fault.startswith("killed"):
            raise Killed
        number = errno.EIO if self.fault == "EIO" else errno.ENOSPC
        raise OSError(number, os.strerror(number))

    def _sync(self, descriptor):
        """The ledger is durable once its content has been synced, and after that, under its name, its folder."""
        status = os.fstat(descriptor)
        for folder in Path(layout.LEDGER).glob("open*"):
            contents = {file.name: file.read_bytes() for file in folder.glob("*ledger.json*")}
            self.synced += [each for name, each in contents.items() if os.path.samestat(status, (folder / name).stat())]
            if os.path.samestat(status, folder.stat()) and contents.get("ledger.json") in self.synced:
                self.durable_ledger = contents["ledger.json"]

    @contextmanager
    def _open_stream(self, file, mode="r", **options):
        with open(file, mode, **options) as stream:
            yield _Stream(self, stream) if "w" in mode else stream


class _Stream:
    def __init__(self, disk, stream):
        self.disk, self.stream, self.flush = disk, stream, stream.flush

    def write(self, content):
        half = content[: len(content) // 2]
        self.disk._attempt("write", lambda: self.stream.write(content), lambda: self.stream.write(half))
