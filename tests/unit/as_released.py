"""The files in fixtures/released, whose README says how each was made."""

import hashlib
import json
import shutil
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures/released"
ROOT = "/ROOT"


def rooted(file, root):
    return (FIXTURES / file).read_text().replace(ROOT, str(root))


def unpack(name, root):
    """A copy of that folder under `root`, which its JSON files then name."""
    folder = shutil.copytree(FIXTURES / name, root / name, dirs_exist_ok=True)
    for file in folder.rglob("*.json"):
        file.write_text(rooted(file.relative_to(root), root))
    return folder


def as_read(file, root=FIXTURES):
    """What the release made of that file."""
    return json.loads(rooted("as-read.json", root))[file]


def without_additions(today, released):
    """Keys may be added at any depth. All else must be equal."""
    if isinstance(today, dict) and isinstance(released, dict):
        return {key: without_additions(today[key], value) for key, value in released.items() if key in today}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(without_additions, today, released))
    return today


def assert_keeps(today, released):
    assert without_additions(today, released) == released


def fingerprint(data):
    """The release's, which seals a ledger's records."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
