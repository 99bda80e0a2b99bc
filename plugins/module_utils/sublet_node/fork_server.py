"""Runs the Ansible modules that arrive on standard input, each in a process of its own, until that input ends.

Most of a module's time goes on starting Python and compiling its helpers. A fork of this process has both behind it.
It is sent as one file, writes nothing on the node, and listens on nothing.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import io
import marshal
import os
import select
import struct
import sys
import zipfile
import zipimport
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_loader
from typing import IO, Any

READY = b"sublet is ready\n"
_LENGTH = struct.Struct("!Q")
_NOWHERE = f"{os.devnull}/ansible.zip"  # Nobody can put a file there for root to import.
_compiled: dict[bytes, Any] = {}  # by source


def send(stream: IO[bytes], *parts: bytes) -> None:
    stream.write(b"".join(_LENGTH.pack(len(part)) + part for part in parts))
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    if len(head := stream.read(_LENGTH.size)) == _LENGTH.size:
        [length] = _LENGTH.unpack(head)
        if len(part := stream.read(length)) == length:
            return part
    raise EOFError


def serve() -> bytes:
    """Returns only in a fork, with the program that it is to run."""
    sys.stdout.buffer.write(READY)
    sys.stdout.flush()
    with suppress(EOFError, BrokenPipeError):
        while True:
            program, pipes = receive(sys.stdin.buffer), [os.pipe() for _ in range(3)]
            gc.freeze()
            if not (child := os.fork()):
                _detach(pipes)
                return program
            output, errors, lessons = _read_all(pipes)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            send(sys.stdout.buffer, b"%d" % (status if status >= 0 else 128 - status), output, errors)
            _learn(lessons)
    sys.exit()


def _read_all(pipes: Sequence[tuple[int, int]]) -> list[bytes]:
    """Gives up when the controller has gone. The module then runs on with nobody reading, as it would under sshd."""
    heard = {reading: io.BytesIO() for reading, _ in pipes}
    for _, writing in pipes:
        os.close(writing)
    waiting = set(heard)
    while waiting:
        for descriptor in select.select([0, *waiting], [], [])[0]:
            if not descriptor:
                raise EOFError
            if not heard[descriptor].write(os.read(descriptor, 1 << 20)):
                waiting.remove(descriptor)
                os.close(descriptor)
    return [each.getvalue() for each in heard.values()]


def _detach(pipes: Sequence[tuple[int, int]]) -> None:
    (_, output), (_, errors), (_, lessons) = pipes
    for standard, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), output, errors)):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    for reading, _ in pipes:
        os.close(reading)
    known, fresh, payload = set(sys.modules), {}, list[bytes]()

    def compile_once(source: bytes, *arguments: Any, **options: Any) -> Any:
        if "ansible" not in known and not payload:
            with open(sys.path[0], "rb") as archive:
                payload.append(archive.read())
        if source not in _compiled:
            _compiled[source] = fresh[source] = compile(source, *arguments, **options)
        return _compiled[source]

    def teach() -> None:
        imported = [name for name in sys.modules if name not in known and "sublet" not in name]
        with suppress(OSError), open(lessons, "wb") as stream:
            stream.write(marshal.dumps((fresh, imported, payload)))

    vars(zipimport)["compile"] = compile_once
    sys.meta_path.insert(0, _FromPayload())
    atexit.register(teach)


class _FromPayload:
    """Ansible's packages came from an earlier module's archive. What they lack is in this one's."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        folder = os.path.join(sys.path[0], *name.split(".")[:-1])
        return PathFinder.find_spec(name, [folder]) if name.startswith("ansible.") else None


class _FromMemory(SourceLoader):
    """Imports from an archive that has been deleted. zipimport needs a file, and some Pythons have no memfd_create."""

    def __init__(self, archive: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(archive))
        self.files = {
            file.removesuffix(".py").removesuffix("/__init__").replace("/", "."): file
            for file in self.archive.namelist()
            if file.endswith(".py")
        }

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return spec_from_loader(name, self) if name in self.files else None

    def get_filename(self, fullname: str) -> str:
        return f"{_NOWHERE}/{self.files[fullname]}"

    def get_data(self, path: str) -> bytes:
        return self.archive.read(path.removeprefix(f"{_NOWHERE}/"))

    def get_code(self, fullname: str) -> Any:
        source = self.archive.read(self.files[fullname])
        return _compiled.get(source) or compile(source, self.get_filename(fullname), "exec", dont_inherit=True)


def _learn(lessons: bytes) -> None:
    """Keeps what a module compiled, and imports the libraries that it used. Our own code is always imported anew."""
    with suppress(EOFError, ValueError):  # A module that was killed teaches nothing.
        fresh, imported, payload = marshal.loads(lessons)
        _compiled.update(fresh)
        vars(zipimport)["compile"] = lambda source, *more, **options: (
            _compiled.get(source) or compile(source, *more, **options)
        )
        finders = [_FromMemory(archive) for archive in payload]
        sys.meta_path[:0] = finders  # before any Ansible of the node's own
        for name in imported:
            if not name.startswith("ansible") or (payload and name.startswith("ansible.module_utils")):
                with suppress(ImportError):
                    importlib.import_module(name)
        for finder in finders:
            sys.meta_path.remove(finder)


if __name__ == "__main__":
    exec(compile(serve(), "<stdin>", "exec", dont_inherit=True), {"__name__": "__main__"})
