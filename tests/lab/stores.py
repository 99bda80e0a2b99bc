"""The nodes' stores as trial.prepare fills them, kept as a layer of the lab. Run this to boot a lab that has them."""

import fcntl
import os
from contextlib import contextmanager

from cli import ROOT, invoke

from sublet import lab, paths, trial
from sublet.runtime import lock
from sublet_node.files import fingerprint

# The samples that the tests serve from the lab's own stores.
TRIALS = [ROOT / f"trials/{name}.yml" for name in ("lab", "lab-no-ray")]
RECIPES = ("lab/build-image", "roles/python_runtime/files/build-env.sh")


def layer():
    """Named after all that decides the environments and the weights. `prepare` renews the records beside them."""
    samples = [trial.load(file) for file in TRIALS]
    made_from = [
        [lock.obtain(each.runtime, "x86_64").model_dump(mode="json") for each in samples],
        [each.model.model_dump(mode="json") for each in samples],
        [(ROOT / file).read_text() for file in RECIPES],
    ]
    return paths.cache("lab", "layers") / f"stores-{fingerprint(made_from)}"


@contextmanager
def in_turn():
    """Lanes start together, and checkouts share the layer."""
    with open(paths.cache("lab") / "stores.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def prepare():
    for file in TRIALS:
        invoke("trial.prepare", "--trial", file, timeout=1800)


def up():
    """False if a lab was up already, which is then left as it is."""
    with in_turn():
        if lab.is_up():
            return False
        if not (folder := layer()).exists():
            try:
                invoke("lab.up", timeout=1800)
                prepare()
                lab.keep_stores(folder)
            finally:
                lab.down()
        lab.up(print, stores=folder)
        prepare()
        return True


if __name__ == "__main__":
    os.chdir(ROOT)
    print("The lab is up, with full stores." if up() else "The lab was up already.")
