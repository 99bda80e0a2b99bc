"""The trials of a loan, kept beside its logs.

settings.json describes the latest. When another follows, it is kept as trial-N.settings.json, and so are the scripts.
"""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import files, layout

Settings = dict[str, Any]
LATEST = "settings.json"


def earlier_files(folder: Path) -> list[Path]:
    """Oldest first. The folder is a loan's on a node, or a node's in a run directory."""
    numbered = ((re.fullmatch(rf"trial-(\d+)\.{LATEST}", path.name), path) for path in folder.glob("trial-*"))
    return [path for _, path in sorted((int(match[1]), path) for match, path in numbered if match)]


def _read(path: Path) -> Settings:
    with suppress(OSError, TypeError, ValueError):
        return dict(files.read_json(str(path)))
    return {}


def latest(loan: str) -> Settings:
    return _read(Path(layout.LOGS, loan, LATEST))


def earlier(loan: str) -> list[Settings]:
    return list(filter(None, map(_read, earlier_files(Path(layout.LOGS, loan)))))


def keep(loan: str, settings: Settings, dry_run: bool = False) -> bool:
    """Whether that changed anything."""
    folder, before = Path(layout.LOGS, loan), latest(loan)
    if before == settings or dry_run:
        return before != settings
    if before and any(before.get(key) != settings[key] for key in ("name", "trial")):
        prefix = f"trial-{len(earlier_files(folder)) + 1}"
        for path in (*Path(layout.RUN).glob("*.sh"), folder / LATEST):
            files.replace(files.resolved(f"{folder}/{prefix}.{path.name}"), path.read_bytes(), 0o600)
    text = json.dumps(settings, indent=4, sort_keys=True) + "\n"
    files.replace(files.resolved(str(folder / LATEST)), text.encode(), 0o600)
    return True
