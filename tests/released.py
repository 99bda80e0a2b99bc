"""Runs the released code, from this clone's history, with this environment's packages.

`run`, `invoke` and `invoke_json` are those of cli.py. For any other way of starting it, pass `options()`.
"""

import io
import os
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import cli

from sublet import paths

COMMIT = "e60db59eb01b8edf817d8386ff1cb6216349d73d"


def root():
    """The release's files, unpacked once. The path stays the same, so Ansible's packed modules are used again."""
    folder = paths.cache("released") / COMMIT
    if not folder.exists():
        archive = subprocess.run(["git", "archive", COMMIT], cwd=cli.ROOT, capture_output=True, check=False)
        assert not archive.returncode, f"These tests need the history: git fetch --unshallow\n{archive.stderr.decode()}"
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extraction_filter = lambda member, _: member  # They are this project's own.
                files.extractall(Path(scratch, "files"))
            with suppress(OSError):  # Another run has just done the same.
                Path(scratch, "files").rename(folder)
    return folder


def variables():
    """PYTHONPATH comes before the editable install, in Ansible's processes too."""
    return {"PYTHONPATH": os.pathsep.join(str(root() / each) for each in ("src", "plugins/module_utils"))}


def options():
    """For cli.run. In that folder, tasks.py, ansible.cfg and playbooks/ are the release's."""
    return {"cwd": root(), **variables()}


def run(*argv, **more):
    return cli.run(*argv, **options() | more)


def invoke(*argv, **more):
    return cli.invoke(*argv, **options() | more)


def invoke_json(*argv, **more):
    return cli.invoke_json(*argv, **options() | more)
