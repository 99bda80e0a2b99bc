"""What a user may do with a file, as the kernel judges it. The `test` of uutils ignores ACLs and other groups."""

from __future__ import annotations

import json
import sys

from .. import system

_DENIED = 3
# It starts as root, because the user may be unable to run root's Python.
_ASK = f"""
import json, os, sys
identity, mode = json.loads(sys.argv[1]), int(sys.argv[2])
for key, assume in (("extra_groups", os.setgroups), ("group", os.setgid), ("user", os.setuid)):
    if identity.get(key) is not None:
        assume(identity[key])
sys.exit(0 if all(os.access(path, mode) for path in sys.argv[3:]) else {_DENIED})
"""


def allows(user: str, mode: int, *paths: str) -> bool | None:
    """Whether all of them allow that mode of `os.access`. None if there is no answer, as from a hung mount."""
    identity = json.dumps(system.as_user(user))
    done = system.run([sys.executable, "-I", "-S", "-c", _ASK, identity, str(mode), *paths])
    return {0: True, _DENIED: False}.get(done.returncode)
