"""Runs a script with the trial's interpreter, never as root: others may be able to write to that environment."""

from __future__ import annotations

import json
import os
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import layout, system
from ..machine import shm
from ..records import Json
from . import container

_SHELL = "#!/bin/sh"


@dataclass(frozen=True)
class Place:
    """With no prefix, the environment of the loan's units."""

    user: str
    prefix: str | None = None
    env: Json = field(default_factory=dict)
    image: Json | None = None  # from the runtime's record, in place of the prefix
    gpus: Sequence[int] = ()  # for an image
    python: str = "python"  # with no prefix
    readable: Sequence[str] = ()  # the node's paths that an image is shown


def run(
    script: str, argument: Any, place: Place, timeout: int = 300, shadow: Callable[[str], None] | None = None
) -> Any:
    """The script prints its result as a line of JSON. `shadow` fills a folder that it imports from first.

    A shell script gets each item of the argument as a word, and one that is a list as a command line.
    """
    identity = system.as_user(place.user)
    with tempfile.TemporaryDirectory(prefix="sublet-") as scratch:
        os.chmod(scratch, 0o755)  # It stays root's, so that the user cannot redirect what root writes here.
        os.mkdir(home := f"{scratch}/home", 0o700)
        os.chown(home, identity["user"], identity["group"])
        env = {"LANG": "C.UTF-8", "HOME": home, "TMPDIR": home} | {key: str(each) for key, each in place.env.items()}
        if shadow:
            shadow(patched := f"{scratch}/patched")
            env["PYTHONPATH"] = ":".join(filter(None, [patched, env.get("PYTHONPATH")]))
        words = ["-B", "-c", script, json.dumps(argument)]
        if script.startswith(_SHELL):
            words = ["/bin/sh", "-c", script, "sh", *(e if isinstance(e, str) else shlex.join(e) for e in argument)]
        done = _in_image(words, place, env, scratch, timeout) if place.image else _on_node(words, place, env, timeout)
    results = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    if done.returncode or not results:
        raise OSError(system.complaint(done))
    return json.loads(results[-1])


def _on_node(words: list[str], place: Place, env: Json, timeout: int) -> subprocess.CompletedProcess[str]:
    identity = system.as_user(place.user)
    in_units = ["sh", "-c", f'. {layout.ENVIRONMENT} && exec "$@"', "-", place.python]

    def clear_up(pid: int) -> None:
        """The OpenMP of LLVM and Intel, which torch may load, removes this file only on a clean exit."""
        with suppress(OSError):
            os.unlink(f"{shm.PATH}/__KMP_REGISTERED_LIB_{pid}_{identity['user']}")

    if words[0] == "/bin/sh":
        env = {**env, "PATH": f"{place.prefix}/bin:{system.SEARCH_PATH}"}
    else:
        words = [*([f"{place.prefix}/bin/python"] if place.prefix else in_units), *words]
    return system.run(words, timeout, clear_up, env={"PATH": system.SEARCH_PATH} | env, **identity)


def _in_image(
    words: list[str], place: Place, env: Json, scratch: str, timeout: int
) -> subprocess.CompletedProcess[str]:
    """It needs no ledger: if we die, it ends by itself within its time, and the engine removes it."""
    assert place.image
    env = {"USER": place.user, **{name: value for name, value in env.items() if name != "PATH"}}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
    command = shlex.join(["timeout", "-s", "KILL", str(timeout), *["python3"] * (words[0] != "/bin/sh"), *words])
    Path(scratch, "probe.sh").write_text(f'{exports}cd "$HOME"\nexec {command}\n', encoding="utf-8")
    name, identity = f"sublet-probe-{secrets.token_hex(4)}", system.as_user(place.user)
    mounts = {**dict.fromkeys([*place.readable, scratch], "ro"), env["HOME"]: "rw"}
    argv = container.command(place.image, name, identity, place.gpus, mounts, ["--network=host"])
    return system.run([*argv, f"{scratch}/probe.sh"], timeout + 120)
