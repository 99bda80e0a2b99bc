"""The three kinds of work that may take an hour. Each takes its settings as plain data, and gives plain data."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import files, system
from ..findings import refusal
from . import archive, fetching, folder, manifests, shelf, sources
from .memo import Memo
from .meter import Meter, OverBudget
from .shelf import Shelf
from .supply import Supply

Settings = dict[str, Any]


def source(settings: Settings, meter: Meter, dry_run: bool = False) -> dict[str, Any]:
    """Verifies and lists a checkpoint that is in someone else's folder on this node.

    With `may_defer`, one with sound headers and much to hash is only listed, so that it can be hashed as it is sent.
    """
    path = settings["path"]
    if not os.path.isdir(path):
        return {"absent": True}
    is_wanted = partial(manifests.is_wanted, settings["include"], settings["exclude"])
    found: dict[str, Any]
    try:
        memo = _source_memo(settings["root"], path, dry_run)
        report = folder.verify(memo, is_wanted, meter, settings["deep"], stop_early=True)
        found = {"files": report.files, "damage": report.damage}
    except OverBudget:
        if not settings.get("may_defer"):
            raise
        found = {"files": folder.listing(path, is_wanted), "damage": [], "unhashed": True}
    return {**found, "unreadable": shelf.unreadable_by(settings["reader"], path, found["files"])}


def _source_memo(root: str, path: str, dry_run: bool = False) -> Memo:
    return Memo(path, f"{root}/source-{files.fingerprint(path)}.checked", dry_run)


def check(settings: Settings, meter: Meter, dry_run: bool = False) -> dict[str, Any]:
    """What each of this node's copies lacks. The target is the one that is to be whole, and is recorded if it is."""
    manifest, keys, target = settings["manifest"], settings["keys"], settings["target"]
    manifests.validate(manifest)
    found: dict[str, Any] = {"changed": False, "copies": {}, "target": None}
    if place := settings["in_place"]:
        record = {**manifest, "path": place["path"], "in_place": True}
        found["changed"] = shelf.write_record(place["root"], keys[0], record, dry_run)
    for root in settings["others"]:
        if os.path.isdir((other := Shelf(root, manifest, dry_run)).folder):
            found["copies"][other.folder] = other.faults(meter, settings["deep"])
    if not target:
        return found
    if target["archive"]:
        archive.require_usable(target["root"], manifest, target.get("store"))
    if not dry_run:
        found["changed"] |= shelf.adopt_early_copy(target["root"], manifest)
    ours = Shelf(target["root"], manifest, dry_run)
    faults = found["copies"][ours.folder] = ours.faults(meter, settings["deep"] or target["archive"])
    if os.path.isdir(ours.folder):
        if target["archive"] and not dry_run:
            ours.mark_as_archive()
        found["changed"] |= ours.record(keys, whole=not faults)
    if not faults:
        shelf.require_readable(target["reader"], ours.folder, manifest["files"])
        return found
    lacking = [file for file in manifest["files"] if file["name"] in faults]
    largest = max(lacking, key=lambda file: file["size"])
    found["target"] = {
        **target,
        "folder": ours.folder,
        "arrived": {file["name"]: size for file in lacking if (size := ours.arrived(file))},
        "free": system.space(ours.folder)[1],
        "hub": settings["hub"] and sources.Hub(settings["hub"]).probe(largest["name"], largest["size"]),
    }
    return found


def copy(settings: Settings, meter: Meter, report: Callable[[Callable[[], dict[str, Any]]], None]) -> None:
    """Fetches what this node lacks and reports on that, while it serves its peers until they are done."""
    supply: Supply | None = None
    peers: dict[str, sources.Peer] = {}

    def source_of(route: dict[str, Any]) -> sources.Source:
        if "peer" in route:
            where = (route["peer"], route["address"], route["port"], settings["address"], settings["token"])
            return peers.setdefault(route["peer"], sources.Peer(*where))
        if "hub" in route:
            return sources.Hub(route["hub"], settings["hub_token"])
        return sources.Folder(route["folder"]) if "folder" in route else fetching.Upload()

    def fetch() -> dict[str, Any]:
        nonlocal supply
        listed = {file["name"]: file for file in settings["manifest"]["files"]}
        wanted = [(listed[name], [source_of(route) for route in routes]) for name, routes in settings["wanted"]]
        try:
            if offer := settings["offer"]:
                supply = _listen(offer, settings, meter)
            if wanted:
                _fill(settings, wanted, meter, supply.settle if supply else lambda *_: None)
        finally:
            for peer in peers.values():
                peer.say_goodbye()
            if supply:
                for name in list(supply.coming):
                    supply.settle(name, False)
        return {"changed": bool(wanted), "sent": [file["name"] for file, _ in wanted]}

    report(fetch)
    if supply:
        supply.wait_for_peers()
        supply.close()


def _listen(offer: Settings, settings: Settings, meter: Meter) -> Supply:
    memo = _source_memo(**unhashed) if (unhashed := settings.get("unhashed")) else None
    try:
        return Supply(offer, settings["address"], settings["token"], meter, memo)
    except OSError as error:
        message = f"The weights cannot be offered on {settings['address']}:{offer['port']}: {error.strerror}"
        raise refusal("port-in-use", message, "Move our ports with sublet_ray_port, on every node.") from error


def _fill(settings: Settings, wanted: list[Any], meter: Meter, settled: Callable[[str, bool], None]) -> None:
    target = settings["target"]
    if target["archive"]:  # Again, for the stores' copies may have taken an hour to check.
        archive.require_usable(target["root"], settings["manifest"], target.get("store"))
    ours = Shelf(target["root"], settings["manifest"])
    ours.open_for_arrivals(settings["keys"])
    if target["archive"]:
        ours.mark_as_archive()
    fetching.Fetch(ours, meter, target["reserve"], read_back=target["archive"]).run(wanted, settled)
    ours.record(settings["keys"], whole=True)
    shelf.require_readable(target["reader"], ours.folder, settings["manifest"]["files"])
