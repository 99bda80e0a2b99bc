"""The serving user's reach, on a node whose `test` knows neither ACLs nor supplementary groups."""

import os
import pwd
import struct
import sys
import tempfile
from pathlib import Path

import pytest
from patch_sources import NEEDED, PATCH, install

from sublet_node import system
from sublet_node.machine import access, preflight, trust
from sublet_node.serving import patching
from sublet_node.weights import shelf

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
UID, OTHER_GROUP = 54321, 54322


def by_group(path, bits):
    os.chown(path, 0, OTHER_GROUP)
    path.chmod(0o700 | bits << 3)


def by_acl(path, bits):
    entries = [(0x01, 7, -1), (0x02, bits, UID), (0x04, 0, -1), (0x10, bits, -1), (0x20, 0, -1)]
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", value)
    except OSError:
        pytest.skip("this filesystem has no ACLs")


@pytest.fixture
def folder(monkeypatch, program):
    program("test", "exit 1")
    monkeypatch.setattr(system, "as_user", lambda _: {"user": UID, "group": UID, "extra_groups": [UID, OTHER_GROUP]})
    monkeypatch.setattr(system, "account", lambda name: pwd.struct_passwd((name, "", 999, 999, "", "", "")))
    with tempfile.TemporaryDirectory(dir="/tmp") as made:  # Other users cannot enter pytest's folders.
        yield Path(made)


@pytest.mark.parametrize("grant", [by_group, by_acl])
@pytest.mark.parametrize("bits", [7, 5, 0])
def test_the_guard_and_preflight_see_what_the_kernel_allows(folder, grant, bits):
    grant(folder, bits)
    host = {"user": "vllm", "archive": str(folder), "store": str(folder / "store")}
    assert [each.id for each in trust.of_archive(host)] == ["serving-user"] * (bits == 7)
    assert any("cannot enter" in each.message for each in preflight._user(host)) == (bits == 0)


@pytest.mark.parametrize("grant", [by_group, by_acl])
@pytest.mark.parametrize(("bits", "method"), [(7, "file"), (5, "hook")])
def test_so_do_the_patch_and_the_weights(folder, grant, bits, method, monkeypatch):
    source = install(folder, NEEDED)
    for path in (folder, *folder.rglob("*")):
        grant(path, bits)
    assert patching.plan(PATCH, str(source.parents[2]), sys.implementation.cache_tag, "vllm")["method"] == method
    monkeypatch.setattr(system, "SEARCH_PATH", os.defpath)  # for a shell that this user can reach
    assert shelf.unreadable_by("vllm", str(source.parent), [{"name": source.name}]) is None


def test_with_no_answer_the_guard_assumes_the_worst(folder, monkeypatch):
    folder.chmod(0o775)
    monkeypatch.setattr(sys, "executable", str(folder / "gone"))
    assert access.allows("vllm", os.W_OK, str(folder)) is None
    assert [each.id for each in trust.of_archive({"user": "vllm", "archive": str(folder)})] == ["serving-user"]
