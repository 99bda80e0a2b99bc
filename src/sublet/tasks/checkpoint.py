"""Checkpoints, apart from any trial."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from invoke import Collection, Context

from sublet.tasks.base import Text, command
from sublet_node.findings import Finding, refusal

if TYPE_CHECKING:
    from sublet.playing.runner import Run


@command(
    path="The checkpoint's folder on this machine.",
    manifest="If nothing is damaged, write the hashes to this file, for sha256sum -c.",
)
def verify(_: Context, path: str, deep: bool = False, manifest: Text = None, json: bool = False) -> None:
    """Check a local checkpoint by its structure, and against the hashes that came with it. Exits 1 on damage."""
    from sublet import console
    from sublet.checkpoint import contents
    from sublet_node import system
    from sublet_node.weights import hashing

    where = Path(os.path.abspath(os.path.expanduser(path)))
    target = Path(os.path.expanduser(manifest)) if manifest else None
    if not path or not os.path.isdir(where):
        raise refusal("bad-argument", f"There is no folder {path!r}", "Give --path the checkpoint's folder.")
    if target and (os.path.lexists(target) or not os.path.isdir(target.parent)):
        raise refusal("bad-argument", f"{target} exists, or its folder does not", "Give --manifest a new file.")
    with console.progress(lambda: "verify") as listener:
        report = contents.verify(where, lambda _: True, listener.doing, deep)

    findings = [contents.finding(where.name, each) for each in report.damage]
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


def _holdings(inventory: Text, **variables: bool) -> "Run":
    from sublet.playing.session import Session

    return Session(inventory).play("holdings", **variables)


def _conclude(data: dict[str, Any], lines: list[str], findings: list[Finding], json: bool) -> None:
    from sublet import console

    console.show({**data, "findings": [each.to_json() for each in findings]}, lines, json)
    console.report(findings)
    sys.exit(console.exit_status(findings))


@command("list")
def list_(_: Context, inventory: Text = None, json: bool = False) -> None:
    """The weights in each node's store and archive, and any copy under way."""
    from sublet.checkpoint import disposal

    run = _holdings(inventory)
    nodes, lines = disposal.holdings(run)
    _conclude({"nodes": nodes}, lines, run.findings, json)


@command()
def stop(_: Context, inventory: Text = None, json: bool = False) -> None:
    """End a copy that is under way. What has arrived stays, and a rerun resumes."""
    from sublet.playing import results

    run = _holdings(inventory, stop_transfer=True)
    stopped = {node: job["what"] for node, job in results.stopped_jobs(run).items() if job}
    lines = [f"{node}: stopped {what}" for node, what in stopped.items()] or ["No copy was under way."]
    _conclude({"stopped": stopped}, lines, run.findings, json)


_NAME = "A name from checkpoint.list, or a model's source. Default: the weights of --trial."


@command(name=_NAME)
def archive(_: Context, name: Text = None, trial: Text = None, inventory: Text = None, json: bool = False) -> None:
    """Copy weights to the archive, read them back, and only then delete them from the stores."""
    from sublet.checkpoint import disposal
    from sublet.playing.session import Session

    session = Session(inventory)
    outcome, findings = disposal.put_away(session, "archive", **disposal.selection(session, name, trial))
    _conclude(outcome, disposal.describe(outcome, bool(findings)), findings, json)


@command(name=_NAME, yes="Delete without asking.")
def delete(
    _: Context, name: Text = None, trial: Text = None, inventory: Text = None, yes: bool = False, json: bool = False
) -> None:
    """Delete weights from the stores. The archive, and weights that sublet did not put there, are left alone."""
    from sublet.checkpoint import disposal
    from sublet.playing.session import Session

    session = Session(inventory)
    chosen = disposal.confirm_deletion(session, disposal.selection(session, name, trial), yes)
    outcome, findings = disposal.put_away(session, "delete", **chosen)
    _conclude(outcome, disposal.describe(outcome, bool(findings)), findings, json)


collection = Collection(verify, list_, archive, delete, stop)
