"""Runs a script with the trial's interpreter, never as root: others may be able to write to that environment."""

from __future__ import annotations

import json
import os
import tempfile
from contextlib import suppress
from typing import Any

from .. import layout, system
from ..machine import shm


def run(script: str, argument: Any, user: str, prefix: str | None, env: dict[str, Any], timeout: int) -> Any:
    """With no prefix, in the environment of the loan's units. The script prints its result as a line of JSON."""
    identity = system.as_user(user)
    argv = [f"{prefix}/bin/python" if prefix else "python", "-B", "-c", script, json.dumps(argument)]
    if not prefix:
        argv = ["sh", "-c", f'. {layout.ENVIRONMENT} && exec "$@"', "-", *argv]

    def clear_up(pid: int) -> None:
        """The OpenMP of LLVM and Intel, which torch may load, removes this file only on a clean exit."""
        with suppress(OSError):
            os.unlink(f"{shm.PATH}/__KMP_REGISTERED_LIB_{pid}_{identity['user']}")

    with tempfile.TemporaryDirectory(prefix="sublet-") as home:
        os.chown(home, identity["user"], identity["group"])
        base = {"PATH": system.SEARCH_PATH, "LANG": "C.UTF-8", "HOME": home, "TMPDIR": home}
        given = {key: str(value) for key, value in env.items()}
        done = system.run(argv, timeout, clear_up, env=base | given, **identity)
    results = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    if done.returncode or not results:
        raise OSError(system.complaint(done))
    return json.loads(results[-1])
