"""Looking on while the lab is on loan: for secrets, ports and lookups."""

import json
import re
import time
from contextlib import contextmanager
from pathlib import Path

from cli import ROOT
from rig import ON_NODE, put

FOLDER = "/root/onlooker"
LINK_LOCAL = "local 169.254.0.0/16 dev lo"


@contextmanager
def looking_on(nodes):
    try:
        for node in nodes:
            put(node, f"{FOLDER}/onlooker.py", (ON_NODE / "onlooker.py").read_text())
            node.check_output(
                f"ip route replace {LINK_LOCAL} && "
                f"systemd-run --collect --unit=onlooker -p StandardOutput=truncate:{FOLDER}/seen"
                f" python3 {FOLDER}/onlooker.py"
            )
        yield f"@{time.time():.0f}"
    finally:
        for node in nodes:
            node.run(f"systemctl stop onlooker; rm -r {FOLDER}; ip route delete {LINK_LOCAL}")


def seen(node, kind):
    return [
        rest for what, *rest in map(json.loads, node.check_output(f"cat {FOLDER}/seen").split("\n")) if what == kind
    ]


def holders_on(node, secrets, since):
    """The files that hold one, the command lines and the journal among them. The store's large files are left out."""
    put(node, f"{FOLDER}/secrets", "\n".join(secrets))
    places = "/run /tmp /var/tmp /var/log /var/lib/sublet /dev/shm /etc /home /data/*/*/*.json"
    return set(
        node.run(
            f"journalctl --all --output=cat --since={since} > {FOLDER}/journal;"
            f"find {places} {FOLDER}/seen {FOLDER}/journal -type f -size -20M -print0 |"
            f"xargs -0 grep -lsaFf {FOLDER}/secrets"
        ).stdout.splitlines()
    )


def holders_in(folder, secrets):
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    assert files
    return [file for file in files if any(secret.encode() in file.read_bytes() for secret in secrets)]


def undocumented_ports(node, is_head):
    """Those of our units that docs/reference/security.md does not give for such a node, or gives on fewer addresses."""
    row = re.compile(r"^\| (\d+|ephemeral)(?: to (\d+))? \| (.*?) \| (.*?) \|", re.M)
    rows = [
        each for each in row.findall((ROOT / "docs/reference/security.md").read_text()) if is_head or each[2] != "head"
    ]

    def is_listed(protocol, address, program, unit):
        host, _, port = address.rpartition(":")
        scope = "loopback" if re.search(r"127\.0\.0\.1|\[::1\]", host) else "fabric" if "10.78." in host else "all"
        # A Ray daemon's port may be as high. Without Ray, the fabric step's workers are plain Python.
        is_worker = program.startswith(("ray::", "VLLM::")) or unit == "sublet-proof"
        return protocol == "tcp" and any(
            is_worker and int(port) >= 32768 if first == "ephemeral" else int(first) <= int(port) <= int(last or first)
            for first, last, _, addresses in rows
            if addresses == "all" or scope in addresses
        )

    return [each for each in seen(node, "port") if not is_listed(*each)]
