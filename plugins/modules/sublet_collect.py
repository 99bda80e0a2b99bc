from __future__ import annotations

import base64
import os
import zlib
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node import layout
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_collect
short_description: Reads a loan's logs, scripts and backups
description: Gives each file compressed. The action of this name writes them to the run directory.
options:
  loan: {type: dict, required: true, description: "The loan, as sublet_facts gives it."}
"""

# The whole of a longer log stays on the node.
MOST_BYTES = 64 << 20


def _packed_tail(path: Path) -> str:
    with path.open("rb") as stream:
        stream.seek(max(0, os.fstat(stream.fileno()).st_size - MOST_BYTES))
        return base64.b64encode(zlib.compress(stream.read(MOST_BYTES))).decode()


def job(loan: Json) -> Json:
    found = {path.name: path for path in (*Path(layout.LOGS, loan["id"]).glob("*"), *Path(layout.RUN).glob("*.sh"))}
    closed = Path(layout.LEDGER, loan["id"], "backups")  # The timer may have ended the loan meanwhile.
    found.update(
        {f"backups/{path.name}": path for path in (closed if closed.exists() else Path(loan["backups"])).glob("*")}
    )
    return {"packed": {name: _packed_tail(path) for name, path in found.items() if path.is_file()}}


if __name__ == "__main__":
    serve(AnsibleModule, job)
