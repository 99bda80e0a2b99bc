"""Loaded into a node's system Python by a .pth file. It kills whatever writes the ledger, and moves its clock.

/run/stand-in/kill    "before N" or "after N" for the Nth write; or "each", for every write that is new, both ways
/run/stand-in/writes  a line for each write
/run/stand-in/kills   a line for each kill
/run/stand-in/skew    seconds to add to the time
"""

import os
import signal
import time

HOME = "/run/stand-in"
rename, now = os.rename, time.time


def read(name):
    try:
        with open(f"{HOME}/{name}") as stream:
            return stream.read().splitlines()
    except OSError:
        return []


def append(name, line):
    with open(f"{HOME}/{name}", "a") as stream:
        print(line, file=stream)


def what_is_written(source, target, folder):
    """None unless it is the ledger or its folder. Two writes of the same progress are the same."""
    if str(target).startswith("/var/lib/sublet/ledger/"):
        return f"rename to {os.path.basename(target).split('-')[0]}"
    if target != "ledger.json":
        return None
    with open(os.open(source, os.O_RDONLY, dir_fd=folder)) as stream:
        text = stream.read()
    return "{} open{}".format(text.count('"status": "open"'), ", handed over" * ('"resume"' in text))


def sabotaged_rename(source, target, **folders):
    [order] = read("kill") or [None]
    what = order and what_is_written(source, target, folders.get("src_dir_fd"))
    if not what:
        return rename(source, target, **folders)
    append("writes", what)
    for when in ("before", "after"):
        if when == "after":
            rename(source, target, **folders)
        if order == f"{when} {len(read('writes'))}" or (order == "each" and f"{when} {what}" not in read("kills")):
            append("kills", f"{when} {what}")
            os.kill(os.getpid(), signal.SIGKILL)


os.rename = sabotaged_rename
if skew := read("skew"):
    time.time = lambda: now() + float(skew[0])
