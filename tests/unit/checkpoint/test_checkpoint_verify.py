"""Verifying a local folder, against each kind of hash that may come with it."""

import hashlib
import os

import pytest
from cli import invoke, invoke_json, run
from shards import SHARDS, sharded
from stand_ins import refused

from sublet.checkpoint import contents

FIRST = SHARDS[0]


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "modèle 1"
    path.mkdir()
    for name, content in sharded().items():
        (path / name).write_bytes(content)
    return path


def verify(path, **options):
    return contents.verify(path, lambda _: True, lambda _: None, **options)


def published(name, content):
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def as_hub_cache(folder):
    (folder.parent / "blobs").mkdir()
    for name, content in sharded().items():
        (folder / name).rename(folder.parent / "blobs" / published(name, content))
        (folder / name).symlink_to(f"../blobs/{published(name, content)}")


def as_local_dir(folder):
    (notes := folder / ".cache/huggingface/download").mkdir(parents=True)
    for name, content in sharded().items():
        (notes / f"{name}.metadata").write_text(f"{'0' * 40}\n{published(name, content)}\n1.5\n")


def with_list(folder):
    rows = "".join(f"{hashlib.sha256(content).hexdigest()} *./{name}\r\n" for name, content in sharded().items())
    (folder / "SHA256SUMS").write_bytes(rows.encode())


def flip_last_byte(path):
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("arrange", [as_hub_cache, as_local_dir, with_list])
def test_a_flipped_byte_with_the_same_size_and_mtime_is_found(folder, arrange):
    arrange(folder)
    sound = verify(folder)
    assert (sound.damage, sorted(sound.compared)) == ([], sorted(sharded()))
    flip_last_byte(folder / FIRST)
    (folder / "config.json").write_text("[]")
    assert [each[:2] for each in verify(folder).damage] == [("config.json", "altered"), (FIRST, "altered")]


def test_a_rerun_reads_nothing_and_deep_reads_everything(folder):
    assert [len(verify(folder, deep=deep).read) for deep in (False, False, True)] == [4, 0, 4]


def test_a_snapshot_without_its_blob_names_the_link_once(folder):
    as_hub_cache(folder)
    (folder / FIRST).resolve().unlink()
    [found] = verify(folder).damage
    assert (found.name, "which is missing" in found.cause) == (FIRST, True)


@pytest.mark.parametrize(("name", "kind"), [("../secret", "altered"), ("/etc/passwd", "altered"), ("gone", "missing")])
def test_a_list_may_name_only_files_of_the_folder(folder, name, kind):
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  {name}\n")
    assert [each.kind for each in verify(folder).damage] == [kind]


def test_a_list_that_is_not_one_is_refused(folder):
    (folder / "SHA256SUMS").write_text("<html>\n")
    with refused("checkpoint-source", "line 1"):
        verify(folder)


def test_the_command_writes_a_list_that_sha256sum_and_its_own_next_run_read(folder):
    (folder / "odd\\name\n.txt").touch()
    assert "unnoticed" in invoke("checkpoint.verify", "--path", folder, "--manifest", f"{folder}.sha256").stdout
    assert run("sha256sum", "-c", f"{folder}.sha256", cwd=folder).stdout.count(": OK") == 5
    flip_last_byte(folder / FIRST)
    found = invoke_json("checkpoint.verify", "--path", f"{folder}/", expect=1)
    assert [(each["name"], each["kind"]) for each in found["damage"]] == [(FIRST, "altered")]
