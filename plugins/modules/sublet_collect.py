"""The node half of the sublet_collect action: reads a loan's logs, scripts and backups."""

from __future__ import annotations

import base64
import os
import zlib
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import layout
from ansible.module_utils.sublet_node.module import serve

# The whole of a longer log stays on the node.
MOST_BYTES = 64 << 20


def _packed_tail(path: Path) -> str:
    with path.open("rb") as stream:
        stream.seek(max(0, os.fstat(stream.fileno()).st_size - MOST_BYTES))
        return base64.b64encode(zlib.compress(stream.read(MOST_BYTES))).decode()


def job(loan: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    found = {path.name: path for path in (*Path(layout.LOGS, loan["id"]).glob("*"), *Path(layout.RUN).glob("*.sh"))}
    closed = Path(layout.LEDGER, loan["id"], "backups")  # The timer may have ended the loan meanwhile.
    found.update(
        {f"backups/{path.name}": path for path in (closed if closed.exists() else Path(loan["backups"])).glob("*")}
    )
    return {"packed": {name: _packed_tail(path) for name, path in found.items() if path.is_file()}}


if __name__ == "__main__":
    arguments = {"loan": {"type": "dict", "required": True}}
    serve(AnsibleModule(arguments, supports_check_mode=True), job)
