"""A trial's own diffs, from the file that people download to the source that Python imports."""

import difflib
import os
import random
import subprocess
import sys

import pytest
from stand_ins import refused

from sublet import trial
from sublet.trial import diffs as reading
from sublet_node import layout, system
from sublet_node.ledger import undo
from sublet_node.machine import access
from sublet_node.serving import diffs, hunks, patching, probe

SOURCE = "import os\n\n\ndef answer():\n    return 'old'\n\n\nprint(answer())\n"
CHANGE = """\
diff --git a/engine/core.py b/engine/core.py
index 1111111..2222222 100644
--- a/engine/core.py
+++ b/engine/core.py
@@ -12,5 +12,6 @@ import os
 
 def answer():
-    return 'old'
+    from engine.fresh.part import WORD
+    return WORD
 
 
"""  # noqa: W293
PULL_REQUEST = f"""\
From 0123 Mon Sep 17 00:00:00 2001
Subject: [PATCH] Answer anew

---
 3 files changed

{CHANGE}\
diff --git a/engine/fresh/part.py b/engine/fresh/part.py
new file mode 100644
--- /dev/null
+++ b/engine/fresh/part.py
@@ -0,0 +1 @@
+WORD = 'new {{{{ $(id) }}}}'
diff --git a/engine/unused.py b/engine/unused.py
deleted file mode 100644
--- a/engine/unused.py
+++ /dev/null
@@ -1 +0,0 @@
-pass
diff --git a/tests/test_core.py b/tests/test_core.py
--- a/tests/test_core.py
+++ b/tests/test_core.py
@@ -1 +1 @@
-a
+b
--\x20
2.43.0
"""
NEW = "new {{ $(id) }}\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "as_user", lambda _: {"user": os.getuid(), "group": os.getgid()})
    os.makedirs(layout.RUN, exist_ok=True)
    (tmp_path / "site/engine").mkdir(parents=True)
    for name, text in {"__init__.py": "", "core.py": SOURCE, "unused.py": "pass\n", "data.json": "{}"}.items():
        (tmp_path / "site/engine" / name).write_text(text)
    assert imported(tmp_path / "site", writes=True) == "old\n"
    return tmp_path / "site"


def imported(*folders, writes=False):
    argv = [sys.executable, "-S", *["-B"] * (not writes), "-c", "import engine.core"]
    return subprocess.check_output(argv, env={"PYTHONPATH": ":".join(map(str, folders))}, text=True)


def snapshot(folder):
    return {each: each.is_file() and (each.read_bytes(), each.stat().st_mtime_ns) for each in folder.rglob("*")}


def read(tmp_path, text):
    (tmp_path / "fix.patch").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [reading.read(tmp_path / "fix.patch")]


def put(site, packed):
    place = probe.Place("me", sys.prefix, {"PYTHONPATH": str(site)})
    return diffs.put_into_effect(packed, place, sys.implementation.cache_tag, dry_run=False)


@pytest.mark.parametrize("is_writable", [True, False], ids=["file", "beside"])
def test_a_pull_request_takes_effect_and_is_undone(loan, site, tmp_path, monkeypatch, is_writable):
    monkeypatch.setattr(access, "allows", lambda *_: is_writable)
    before, packed = snapshot(site), hunks.packed(read(tmp_path, PULL_REQUEST))
    done = put(site, packed)
    assert (done["method"], done["changed"]) == ("file" if is_writable else "beside", True)
    assert done["notes"] == ["fix.patch: left out, as no installed source: tests/test_core.py"]
    assert (imported(layout.PATCHED, site), snapshot(site) == before) == (NEW, not is_writable)
    seen = sorted(os.listdir(f"{site if is_writable else layout.PATCHED}/engine"))
    assert [each for each in seen if each != "__pycache__"] == ["__init__.py", "core.py", "data.json", "fresh"]
    assert put(site, packed)["changed"] is False
    runtime = {"path": sys.prefix}
    assert patching.unwanted([], runtime, "me", packed) == []
    assert patching.unwanted([], runtime, "me", "") != [] != patching.unwanted([], {"path": "/other"}, "me", packed)
    assert undo.undo(steps=["patch"]).findings == []
    assert (snapshot(site), os.path.exists(layout.PATCHED)) == (before, False)


def test_the_next_trials_diff_is_judged_against_the_source_as_it_was_found(loan, site, tmp_path, monkeypatch):
    monkeypatch.setattr(access, "allows", lambda *_: True)
    put(site, hunks.packed(read(tmp_path, PULL_REQUEST)))
    other = hunks.packed(read(tmp_path, CHANGE.replace("return WORD", "return 'other'")))
    made = diffs.plan(other, probe.Place("me", sys.prefix, {"PYTHONPATH": str(site)}))
    assert "return 'other'" in made.changes["engine/core.py"]


@pytest.mark.parametrize(
    "saved",
    [
        CHANGE.replace("\n", "\r\n").encode("utf-8-sig"),
        CHANGE.replace("\n \n", "\n\n").replace("\n \n", "\n\n"),
        CHANGE.partition("100644\n")[2].replace(" a/", " ").replace(" b/", " "),
        CHANGE.partition("100644\n")[2].replace("a/engine/core.py", "/usr/lib/dist-packages/engine/core.py.orig"),
        CHANGE.replace("a/engine", "a/src/engine").replace("b/engine", "b/src/engine"),
    ],
    ids=["windows", "stripped", "no-prefix", "diff-u", "src-layout"],
)
def test_a_diff_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    clean, _ = hunks.applied(read(tmp_path, CHANGE), {"engine/core.py": SOURCE})
    assert "return WORD" in clean["engine/core.py"]
    assert hunks.applied(read(tmp_path, saved), {"engine/core.py": SOURCE})[0] == clean


def test_a_hunk_that_does_not_apply_is_named_and_one_that_was_merged_is_noted(tmp_path):
    diff = read(tmp_path, CHANGE)
    with refused("patch-unrecognised", "hunk 1 of engine/core.py (@@ -12,5 +12,6 @@)", "return 'old'"):
        hunks.applied(diff, {"engine/core.py": SOURCE.replace("old", "older")})
    with refused("patch-unrecognised", "there is no engine/core.py"):
        hunks.applied(diff, {"engine/core.py": None})
    with refused("patch-unrecognised", "engine, which is not a package"):
        hunks.applied(diff, {})
    merged, _ = hunks.applied(diff, {"engine/core.py": SOURCE})
    assert hunks.applied(diff, merged) == ({}, ["fix.patch: the runtime has it already"])


def test_any_edit_is_made_again_from_its_diff_though_the_file_has_moved_down(tmp_path):
    for seed in range(200):
        chance = random.Random(seed)
        old = [chance.choice(["\n", "    pass\n", f"line {n}\n", f"other {n}\n"]) for n in range(40)]
        new = [each for line in old for each in chance.choices([[line], [], [line, "added\n"]], [18, 1, 1])[0]]
        if diff := "".join(difflib.unified_diff(old, new, "a/engine/x.py", "b/engine/x.py")):
            changes, _ = hunks.applied(read(tmp_path, diff), {"engine/x.py": "".join(["# new\n", *old])})
            assert changes == {"engine/x.py": "".join(["# new\n", *new])}, seed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<!DOCTYPE html>", "download its URL with .diff added"),
        (CHANGE[:-20], "not a whole unified diff"),
        (CHANGE.replace("engine/core", "engine/../../etc/core"), "not inside an installed package"),
        (CHANGE.partition("100644\n")[2].replace("b/engine", "/etc"), "not inside an installed package"),
        (CHANGE.replace("engine/", "docs/"), "changes no file of a Python package"),
        ("x" * (reading.MOST_BYTES + 1), "larger than the limit"),
        (None, "No such file"),
    ],
    ids=["page", "cut", "climbs", "absolute", "docs", "huge", "missing"],
)
def test_a_broken_diff_is_refused_as_the_trial_is_read(tmp_path, text, cause):
    if text:
        (tmp_path / "fix.patch").write_text(text)
    (tmp_path / "mine.yml").write_text("model: {source: a/b}\nruntime: {image: a/b}\npatches: [./fix.patch]\n")
    with refused("bad-trial", cause):
        trial.load(tmp_path / "mine.yml")
