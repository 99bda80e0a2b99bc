"""Takes all that sublet has left off a node that is not lent. The archive and the owner's terms are not ours."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .. import files, layout
from ..findings import RESIDUE, Finding, Refusal, refusal
from ..lease import claim, lease
from ..ledger import ledger, undo
from ..records import Json
from ..weights import holdings, job
from . import images
from . import store as stores


def remove(store: str, with_weights: bool, dry_run: bool) -> Json:
    """Gives what was removed, the weights that stay, and as residues whatever is someone else's or in use."""
    with ledger.locked() as book:
        if book:
            raise Refusal(lease.held_by_another(lease.summary(book)))
        if claim.current() or job.running():
            raise refusal("loan-held", "A bringup or a transfer is under way here", "Wait, or end that first.")
        if not dry_run and (unfinished := undo.finish_closing()):
            raise Refusal(*unfinished)
        weights = [each for each in holdings.survey(store, None)["copies"] if each["place"] == "store"]
        removed = [gone for e in weights if with_weights for gone in holdings.delete(store, e["name"], dry_run)]
        free = [each for each in stores.purgeable(store) if not holdings.reader_of(each)]
        removed += stores.purge(store, dry_run, [each for each in free if dry_run or not images.discard(each)])
        records = [each for each in (layout.LOGS, layout.WORK, layout.TRANSFER, layout.LEDGER) if os.path.lexists(each)]
        removed += ({"path": each, "size": files.size_of(each)} for each in records)
        kept = [{"path": each["path"], "size": each["size"]} for each in weights if not with_weights]
        if dry_run:
            return {"removed": removed, "weights": kept, "findings": []}
        _remove_notes(store, [each["path"] for each in kept])
        for each in records:
            files.remove(files.resolved(each))
    for folder in (*(f"{store}/{part}" for part in (*stores.PARTS, "runtimes")), store, layout.STATE):
        with suppress(OSError):  # Only if it is empty, and no mount.
            os.rmdir(folder)
    return {"removed": removed, "weights": kept, "findings": [each.to_json() for each in _left(store)]}


def _remove_notes(store: str, kept: list[str]) -> None:
    """The records of runtimes, of weights that are used in place, and of sources' hashes."""
    for file in (
        *Path(store).glob("runtimes/*.*"),
        *Path(store).glob("checkpoints/*.*"),
        *Path(store).glob("images/*.*"),
    ):
        record = stores.record(str(file)) if file.suffix == ".json" else None
        is_note = record or (
            file.suffix == ".checked" and (file.name.startswith("source-") or file.parent.name == "runtimes")
        )
        if is_note and not (record and record["path"] in kept):
            file.unlink()


def _left(store: str) -> list[Finding]:
    ours = [path for path, what in stores.kept(store).items() if what != stores.WEIGHTS]
    fix = "It is in use, or holds someone else's files. Decide with the node's owner."
    return [Finding(RESIDUE, f"{path} was left", fix) for path in ours]
