"""Checkpoints, apart from any trial."""

import os
import sys
from pathlib import Path

from invoke import Collection, Context

from sublet.tasks.base import Text, command
from sublet_node.findings import refusal


@command(
    path="The checkpoint's folder on this machine.",
    deep="Read every file from the disk, even those unchanged since their last check.",
    manifest="If nothing is damaged, write the hashes to this file, for sha256sum -c.",
)
def verify(_: Context, path: str, deep: bool = False, manifest: Text = None, json: bool = False) -> None:
    """Check a local checkpoint by its structure, and against the hashes that came with it. Exits 1 on damage."""
    from sublet import checkpoint, console
    from sublet.checkpoint import folder
    from sublet_node import hashing, system

    where = Path(os.path.abspath(os.path.expanduser(path)))
    target = Path(os.path.expanduser(manifest)) if manifest else None
    if not path or not os.path.isdir(where):
        raise refusal("bad-argument", f"There is no folder {path!r}", "Give --path the checkpoint's folder.")
    if target and (os.path.lexists(target) or not os.path.isdir(target.parent)):
        raise refusal("bad-argument", f"{target} exists, or its folder does not", "Give --manifest a new file.")
    with console.progress(lambda: "verify") as listener:
        report = folder.verify(where, lambda _: True, listener.doing, deep)

    findings = [checkpoint.finding(where.name, each) for each in report.damage]
    size = sum(file["size"] for file in report.files)
    if target and not findings:
        try:
            target.write_bytes(hashing.listing({file["name"]: file["sha256"] for file in report.files}))
        except OSError as error:
            raise refusal("bad-argument", f"{target} cannot be written: {error}", "Give another --manifest.") from error
    lines = [
        f"{where}: {f'DAMAGED ({len(findings)})' if findings else 'no damage found'}",
        f"  {len(report.files)} files, {system.amount(size)}; {len(report.read)} read now, the rest unchanged",
        f"  {len(report.compared)} had a hash on record to compare with",
    ]
    if len(report.compared) < len(report.files):
        lines.append("  In the others, an altered weight would go unnoticed.")
    data = {
        "path": str(where),
        "size": size,
        "files": [{**each, "compared": each["name"] in report.compared} for each in report.files],
        "damage": [each._asdict() for each in report.damage],
        "findings": [each.to_json() for each in findings],
    }
    console.show(data, lines, json)
    console.report(findings)
    sys.exit(1 if findings else 0)


collection = Collection(verify)
