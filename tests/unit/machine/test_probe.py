import os
import sys

import pytest

from sublet_node import system
from sublet_node.machine import shm
from sublet_node.serving import probe

SCRIPT = """
import json, os, sys, time
open(f"{json.loads(sys.argv[1])}/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}", "w").close()
"""


@pytest.mark.parametrize(
    ("ending", "timeout", "complaint"),
    [
        ("os._exit(1)", 60, "exit status 1"),
        ("os.kill(os.getpid(), 9)", 60, "exit status -9"),
        ("time.sleep(60)", 1, "no result within 1 s"),
    ],
)
def test_a_script_that_is_cut_short_leaves_no_openmp_file_and_takes_no_other(
    ending, timeout, complaint, tmp_path, monkeypatch
):
    monkeypatch.setattr(shm, "PATH", str(tmp_path))
    monkeypatch.setattr(system, "as_user", lambda _: {"user": os.getuid(), "group": os.getgid()})
    (anothers := tmp_path / f"__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}").touch()
    with pytest.raises(OSError, match=complaint):
        probe.run(SCRIPT + ending, str(tmp_path), probe.Place("me", sys.prefix), timeout)
    assert list(tmp_path.iterdir()) == [anothers]
