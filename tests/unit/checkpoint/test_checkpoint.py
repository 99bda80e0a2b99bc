import os

import pytest
from shards import shard
from stand_ins import refused

from sublet.checkpoint import contents
from sublet.trial import Model
from sublet_node import files


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my model"
    path.mkdir()
    (path / "config.json").write_text("{}")
    (path / "model.safetensors").write_bytes(shard("w"))
    return path


def manifest(folder, known=None, say=lambda _: None):
    return contents.manifest(Model(source=str(folder)), known, say)


def test_folder_is_listed_with_hashes_and_without_hidden_files(folder):
    (folder / ".git").mkdir()
    (folder / ".git/HEAD").touch()
    (folder / ".DS_Store").touch()
    found = manifest(folder)
    assert found["files"] == [
        {"name": "config.json", "size": 2, "sha256": files.sha256(b"{}")},
        {"name": "model.safetensors", "size": len(shard("w")), "sha256": files.sha256(shard("w"))},
    ]
    assert (found["size"], found["commit"]) == (2 + len(shard("w")), None)
    assert found["folder"].startswith("my-model-")


def test_links_are_followed_as_in_a_hub_cache(folder, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for file in folder.iterdir():
        (snapshot / file.name).symlink_to(os.path.relpath(file, snapshot))
    assert manifest(snapshot)["files"] == manifest(folder)["files"]


def test_only_a_changed_file_is_hashed_again_and_it_renames_the_copy(folder):
    first, said = manifest(folder), []
    (folder / "model.safetensors").write_bytes(shard("new"))
    assert manifest(folder, first, said.append)["folder"] != first["folder"]
    assert said == ["hashing 1 KiB"]


def test_hub_revision_that_a_node_knows_is_not_resolved_again(monkeypatch):
    monkeypatch.setattr(contents.hub, "listing", lambda *_: pytest.fail("the hub was asked"))
    assert manifest("org/tiny", {"commit": "abc", "path": "/store/tiny"}) == {"commit": "abc"}


@pytest.mark.parametrize("lacking", ["config.json", "model.safetensors"])
def test_folder_that_is_not_a_checkpoint_is_refused(folder, lacking):
    (folder / lacking).unlink()
    with refused("checkpoint-source", "not a checkpoint"):
        manifest(folder)


def test_missing_folder_is_refused(tmp_path):
    with refused("checkpoint-source", "There is no folder"):
        manifest(tmp_path / "absent")


@pytest.mark.parametrize(
    "make",
    [lambda path: path.symlink_to("nowhere"), lambda path: path.symlink_to("."), os.mkfifo],
    ids=["dangling-link", "looping-link", "pipe"],
)
def test_file_that_cannot_be_read_is_named(folder, make):
    make(folder / "odd")
    with refused("checkpoint-source", "odd cannot be read"):
        manifest(folder)


def test_damage_is_named_before_any_weights_are_read(folder):
    (folder / "model.safetensors").write_bytes(shard("w")[:-1])
    with refused("checkpoint-damaged", "model.safetensors is cut short"):
        manifest(folder, say=pytest.fail)


def test_patterns_choose_the_files_and_name_another_record(folder):
    (folder / "original").mkdir()
    for name in ("original/broken.safetensors", "README.md"):
        (folder / name).touch()
    model = Model(source=str(folder), include=["*.json", "*.safetensors"], exclude="original/")
    listed = contents.manifest(model, None, lambda _: None)["files"]
    assert [each["name"] for each in listed] == ["config.json", "model.safetensors"]
    assert contents.key(model) != contents.key(Model(source=str(folder)))


def test_records_of_a_model_without_patterns_keep_their_name():
    assert contents.key(Model(source="HuggingFaceTB/SmolLM2-135M-Instruct")) == "0242d475c2b6"
