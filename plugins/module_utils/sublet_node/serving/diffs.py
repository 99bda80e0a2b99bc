"""Puts a trial's diffs into effect: in the installed files where the serving user may write, and else beside them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .. import files, layout
from ..findings import refusal
from ..ledger import ledger
from ..machine import access
from ..records import Entry, Json
from . import hunks, patching, probe

# Run by the trial's interpreter, which alone knows where its packages are, and can see into an image.
_READ = """
import importlib.util, json, os, pathlib, sys
found = {"roots": {}, "texts": {}, "listings": {}}
for name in map(pathlib.PurePosixPath, json.loads(sys.argv[1])):
    spec = importlib.util.find_spec(name.parts[0])
    if spec and spec.origin and spec.submodule_search_locations:
        found["roots"][name.parts[0]] = root = os.path.dirname(os.path.realpath(spec.origin))
        file = pathlib.Path(root, *name.parts[1:])
        found["texts"][str(name)] = file.read_bytes().decode(errors="surrogateescape") if file.is_file() else None
        for above, folder in zip(list(name.parents)[:-1], file.parents):
            found["listings"][str(above)] = os.listdir(folder) if folder.is_dir() else []
print(json.dumps(found))
"""


@dataclass
class Plan:
    roots: dict[str, str]  # each package's folder
    listings: dict[str, list[str]]  # of the folders above each named file
    installed: hunks.Texts
    changes: hunks.Texts
    notes: list[str]

    def path_of(self, name: str) -> str:
        package, _, inner = name.partition("/")
        return os.path.normpath(os.path.join(self.roots[package], inner))


def plan(packed: str, place: probe.Place) -> Plan:
    """Refuses a diff that does not apply. What this loan has patched already counts as it was found."""
    diffs = hunks.unpacked(packed)
    found = probe.run(_READ, hunks.names_in(diffs), place)
    made = Plan(found["roots"], found["listings"], found["texts"], {}, [])
    if (book := ledger.read()) and not place.image:
        ours = {each["name"]: each["before"] for each in book.pending() if each["step"] == "patch"}
        for name in made.installed:
            path = Path(made.path_of(name))
            if any(ours.get(str(each), True) is None for each in (path, *path.parents)):
                made.installed[name] = None
            elif backup := (ours.get(str(path)) or {}).get("backup"):
                made.installed[name] = Path(book.backups, backup).read_bytes().decode(errors="surrogateescape")
    made.changes, made.notes = hunks.applied(diffs, made.installed)
    return made


def shadow(made: Plan, folder: str) -> None:
    """Fills a folder for PYTHONPATH with the changed files, and with links to all else in their packages."""
    real = {str(above) for name in made.changes for above in PurePosixPath(name).parents} - {"."}
    for above in sorted(real):
        os.makedirs(f"{folder}/{above}")
        # The serving user made the listing, and root makes the links.
        children = (each for each in made.listings[above] if "/" not in each and each != "__pycache__")
        for name in (f"{above}/{child}" for child in children):
            if name not in real and name not in made.changes:
                os.symlink(made.path_of(name), f"{folder}/{name}")
    for name, text in made.changes.items():
        if text is not None:
            Path(folder, name).write_bytes(_bytes(text))


def put_into_effect(packed: str, place: probe.Place, cache_tag: str, dry_run: bool) -> Json:
    made, mark = plan(packed, place), patching.mark_of(packed, str(place.prefix))
    in_place = bool(made.changes) and not place.image and _may_edit(made, place.user, cache_tag)
    result = {"method": "file" if in_place else "beside", "notes": made.notes, "files": sorted(made.changes)}
    wanted = _entries(made, cache_tag) if in_place else [Entry(name=layout.PATCHED)]
    entries: list[Entry] = [{"kind": "path", "phase": "files", "as_named": True, "diffs": mark, **e} for e in wanted]
    with ledger.required() as book:
        is_new = book.record("patch", entries, dry_run)
        if dry_run:
            return {**result, "changed": is_new}
        return {**result, "changed": _edit(made, cache_tag) if in_place else _lay_beside(made)}


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _new_folders(path: str) -> list[str]:
    return [str(each) for each in reversed(Path(path).parents) if not each.exists()]


def _may_edit(made: Plan, user: str, cache_tag: str) -> bool:
    """A link may lead to a copy that other environments share, or send root after another's files."""
    paths = [made.path_of(name) for name in made.changes]
    if "/" in cache_tag or any(os.path.realpath(e) != e for p in paths for e in (p, *patching.bytecode(p, cache_tag))):
        return False
    folders = [next(str(each) for each in Path(path).parents if each.exists()) for path in paths]
    return bool(access.allows(user, os.W_OK, *filter(os.path.exists, paths), *folders))


def _entries(made: Plan, cache_tag: str) -> Iterator[Entry]:
    for name, text in made.changes.items():
        path, old = made.path_of(name), made.installed[name]
        yield from (Entry(name=each) for each in _new_folders(path)[:1])
        yield from (Entry(name=each, follows=path) for each in patching.bytecode(path, cache_tag))
        if old is None or text is None:
            yield Entry(name=path)
            continue
        # While a line of ours is in the file, someone's edit to it is a residue and not an upgrade.
        ours = max((line for line in text.split("\n") if line.isascii() and line not in old), key=len, default="")
        yield Entry(name=path, sha256=files.sha256(_bytes(text)), mark=ours)


def _edit(made: Plan, cache_tag: str) -> bool:
    changed = False
    for name, text in made.changes.items():
        path, old = made.path_of(name), made.installed[name]
        before, after = (None if each is None else _bytes(each) for each in (old, text))
        if (found := files.content(path)) == after:
            continue
        if found != before:
            raise refusal("patch-unrecognised", f"{path} has changed during the loan", "Run invoke trial.teardown.")
        for each in patching.bytecode(path, cache_tag):
            files.remove(each)
        if after is None:
            files.remove(path)
        elif found is None:
            _add(path, after)
        else:
            _, attributes = files.read(path)
            del attributes["mtime_ns"]
            files.replace(path, after, **attributes)
        changed = True
    return changed


def _add(path: str, content: bytes) -> None:
    for each in _new_folders(path):
        with files.folder_of(each) as (above, name):
            os.mkdir(name, 0o755, dir_fd=above)
    files.replace(path, content, 0o644)


def _lay_beside(made: Plan) -> bool:
    if os.path.isdir(layout.PATCHED):
        return False
    partial = files.temporary_of(layout.PATCHED)  # The undo removes this too.
    files.remove(partial)
    os.mkdir(partial)
    shadow(made, partial)
    os.rename(partial, layout.PATCHED)
    return True
