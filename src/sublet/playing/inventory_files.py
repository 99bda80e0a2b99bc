"""The files of an inventory, before Ansible reads them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from sublet import yaml_file
from sublet_node.findings import Finding, Refusal

_YAML = (".yml", ".yaml", ".json")


def check(inventory: Path, repeats: bool = False) -> None:
    findings = []
    for file, is_yaml in of(inventory):
        try:
            if is_yaml or not file.is_file():
                yaml_file.parse(file, repeats)
            elif file.stat().st_size > yaml_file.MOST_BYTES:
                raise yaml_file.Unusable(f" is larger than the limit of {yaml_file.MOST_BYTES >> 20} MiB")
        except yaml_file.Unusable as error:
            findings.append(Finding("bad-inventory", f"{file}{error}", "Correct that file."))
    if findings:
        raise Refusal(*findings)


def of(inventory: Path) -> Iterator[tuple[Path, bool]]:
    """Each, and whether it is YAML. Dynamic inventories and Ansible Vault's files are left to Ansible."""
    folder = inventory if inventory.is_dir() else inventory.parent
    variables = [file for name in ("host_vars", "group_vars") for file in sorted((folder / name).rglob("*"))]
    for file in [*(sorted(folder.iterdir()) if inventory.is_dir() else [inventory]), *variables]:
        is_yaml = file.suffix in _YAML or (file in variables and not file.suffix)
        wanted = is_yaml or file == inventory or (file.suffix in ("", ".ini") and file not in variables)
        if wanted and not file.name.startswith(".") and not file.name.endswith("~") and _is_plain(file):
            yield file, is_yaml


def _is_plain(file: Path) -> bool:
    if file.is_fifo():  # Ansible would wait for it.
        return True
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as stream:
        return not stream.read(16).startswith((b"$ANSIBLE_VAULT", b"#!", b"\x7fELF"))


def setting(inventory: Path, node: str, variable: str) -> Path | None:
    """The file that most likely gives the node that variable: its own, else any but another node's."""

    def whose(file: Path) -> str | None:
        below = file.parts[file.parts.index("host_vars") + 1] if "host_vars" in file.parts[:-1] else None
        return below and re.sub(r"\.(ya?ml|json)$", "", below)

    given = re.compile(rf"^[^#\n]*\b{re.escape(variable)}\"?\s*[:=]", re.MULTILINE)
    files = sorted((file for file, _ in of(inventory) if whose(file) in (node, None)), key=lambda f: not whose(f))
    return next((file for file in files if file.is_file() and given.search(_start(file))), None)


def _start(file: Path) -> str:
    with file.open(errors="replace") as stream:
        return stream.read(yaml_file.MOST_BYTES)
