"""Nodes made of folders and loopback addresses, which run the real routes, supply and fetch in threads."""

import hashlib
import json
import socket
import threading
from pathlib import Path

from sublet.checkpoint import routes
from sublet_node.findings import Refusal
from sublet_node.weights import work
from sublet_node.weights.meter import Meter

TOKEN = "of this transfer"


def manifest_of(contents, **more):
    listed = [{"name": n, "size": len(c), "sha256": hashlib.sha256(c).hexdigest()} for n, c in contents.items()]
    size = sum(map(len, contents.values()))
    base = {"format": 1, "source": "org/tiny", "revision": "main", "commit": None, "folder": "tiny-0123456789ab"}
    return {**base, "size": size, "files": listed, **more}


def write(folder, contents):
    for name, content in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)
    return folder


def read(folder):
    return {str(each.relative_to(folder)): each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()}


def free_port():
    """On every address, for earlier tests' connections linger on the nodes' own."""
    with socket.socket() as probe:
        probe.bind(("", 0))
        return probe.getsockname()[1]


class Nodes:
    def __init__(self, root, contents, names="ab", archive=None):
        """Each node's store is a target; or, with `archive`, that node's archive alone."""
        self.root, self.contents, self.names, self.archive = root, contents, names, archive
        self.manifest, self.port, self.reserve, self.meters = manifest_of(contents), free_port(), 0, {}
        self.keys = ["key"]

    def shelf_root(self, name):
        return self.root / name / ("archive" if name == self.archive else "store/checkpoints")

    def folder(self, name):
        return self.shelf_root(name) / self.manifest["folder"]

    def record(self, name):
        return json.loads((self.shelf_root(name) / "key.json").read_text())

    def check(self, name, deep=False, hub=None, dry_run=False):
        root, is_target = str(self.shelf_root(name)), self.archive in (None, name)
        target = {"root": root, "archive": name == self.archive, "reader": None, "reserve": self.reserve}
        settings = {"manifest": self.manifest, "keys": self.keys, "in_place": None, "deep": deep, "hub": hub}
        settings |= {"target": target if is_target else None, "others": [] if is_target else [root]}
        self.meters[name] = Meter()
        return work.check(settings, self.meters[name], dry_run)

    def plan(self, source=None, hub=None, deep=False, has_origin=None):
        """`source` is a folder on the first node."""
        parties = []
        for number, name in enumerate(self.names, 2):
            found = self.check(name, deep, hub)
            copies = {**({str(source): {}} if source and name == self.names[0] else {}), **found["copies"]}
            may_fetch = hub if found["target"] and found["target"]["hub"] else None
            parties.append(routes.Party(name, f"127.0.0.{number}", self.port, copies, found["target"], may_fetch))
        routes.plan(self.manifest, parties, bool(hub) if has_origin is None else has_origin)
        return parties

    def copy(self, parties, hub_token=None, **more):
        """By node: the files that it got, or its refusal."""
        outcomes = {}

        def take_part(party):
            def report(task):
                try:
                    outcomes[party.name] = sorted(task()["sent"])
                except Refusal as refusal:
                    outcomes[party.name] = refusal

            settings = {**party.settings(), "manifest": self.manifest, "keys": self.keys, **more}
            work.copy({**settings, "token": TOKEN, "hub_token": hub_token}, Meter(), report)

        threads = [threading.Thread(target=take_part, args=[each]) for each in parties if each.wanted or each.offered]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(30)
            assert not thread.is_alive()
        return outcomes

    def stage(self, hub_token=None, **options):
        return self.copy(self.plan(**options), hub_token)
