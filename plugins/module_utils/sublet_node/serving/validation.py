"""Has the trial's engine judge its commands against the staged weights, before /run/sublet exists."""

from __future__ import annotations

import base64
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import files, layout
from ..findings import Finding
from ..machine import access
from ..machine import store as stores
from ..records import Json
from . import container, diffs, probe

ID = "engine-refused"
SECONDS = 900
MOST_KEPT = 100


def absent(paths: Mapping[str, str], user: str) -> Iterator[Finding]:
    """Of folders that flags name and sublet does not stage. `paths` has each one's flag."""
    for path, flag in paths.items():
        if access.allows(user, os.R_OK | os.X_OK, path) is False:
            message = f"{flag} names {path}, which is not on the controller, and the serving user cannot read it here"
            yield Finding(ID, message, "Correct the path. A folder on the controller, or a hub id, is staged for you.")


def ask(wanted: Json, store: str, place: probe.Place, remember: bool = True) -> Json:
    """The script's report, or nothing until the weights are staged. An engine is slow to import, so a pass is kept.

    `wanted` has the script and its commands, the diffs, and by path `files` in base64 and `links` to checkpoints' keys.
    """
    records = {path: stores.record(f"{store}/checkpoints/{key}.json") for path, key in wanted["links"].items()}
    staged = {path: each for path, each in records.items() if each and not each.get("partial")}
    if len(staged) < len(records):
        return {}
    weights = {path: (each["path"], each.get("files")) for path, each in staged.items()}
    kept = Path(store, "runtimes", f"{files.fingerprint([wanted, weights, place.prefix, place.env])}.checked")
    with suppress(OSError, ValueError):
        if report := files.read_json(str(kept)):
            return dict(report)
    try:
        report = run(wanted, {path: each["path"] for path, each in staged.items()}, place)
    except OSError as error:
        return {"unasked": [f"its check did not finish: {error}"]}
    # A folder that sublet does not stage may change unseen.
    if remember and not (report["errors"] or report["unasked"] or wanted["paths"]):
        with suppress(OSError):
            files.write_json(str(kept), report, 0o644)
            for old in sorted(kept.parent.glob("*.checked"), key=os.path.getmtime)[:-MOST_KEPT]:
                old.unlink()
    return report


def run(wanted: Json, links: Mapping[str, str], place: probe.Place, seconds: int = SECONDS) -> Json:
    with tempfile.TemporaryDirectory(prefix="sublet-") as here:
        os.chmod(here, 0o755)
        for path in (*links, *wanted["files"]):
            (made := Path(here, os.path.relpath(path, layout.RUN))).parent.mkdir(parents=True, exist_ok=True)
            if path in links:
                made.symlink_to(links[path])
            else:
                made.write_bytes(base64.b64decode(wanted["files"][path]))
        commands = [[word.replace(f"{layout.RUN}/", f"{here}/") for word in each] for each in wanted["commands"]]
        shadow = partial(diffs.shadow, diffs.plan(wanted["diffs"], place)) if wanted["diffs"] else None
        place = replace(place, readable=[here, *container.readable(list(links.values()))] if place.image else [])
        report: Json = probe.run(wanted["script"], commands, place, seconds, shadow)
    return report | {key: [said.replace(here, layout.RUN) for said in report[key]] for key in ("errors", "unasked")}
