"""Listing a checkpoint on a hub that the test serves."""

import hashlib

import mock_hub
import pytest
from huggingface_hub import constants
from mock_hub import COMMIT
from shards import SHARDS, sharded
from stand_ins import refused
from transfers import manifest_of, read

from sublet.checkpoint import contents, hub
from sublet.experts import sources
from sublet.plan import headers
from sublet.trial import Model


@pytest.fixture
def server(monkeypatch, tmp_path):
    with mock_hub.serving(sharded(size=1 << 16)) as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(hub, "RANGE_BYTES", 100)
        monkeypatch.setattr(hub, "BLOCK", 1000)
        monkeypatch.setitem(hub.BACKOFF, "base_wait_time", 0.001)
        yield server


def listing():
    return hub.listing("org/tiny", "main", lambda _: True)


def test_the_files_are_listed_and_checked_without_their_weights(server):
    server.files["pytorch_model.bin"] = b"the same weights again"
    commit, listed, damage = listing()
    assert (commit, damage) == (COMMIT, [])
    assert {each["name"]: each["sha256"] for each in listed} == {
        name: hashlib.sha256(content).hexdigest() for name, content in sharded(size=1 << 16).items()
    }
    assert server.sent < 1 << 13
    ranges = [each for each in server.asked if each[0].endswith(".safetensors")]
    assert len(ranges) == len(set(ranges))


@pytest.mark.parametrize("named", [COMMIT, "d" * 40], ids=["the publisher's", "its own"])
def test_the_publishers_commit_is_used_whichever_a_mirror_names(server, tmp_path, monkeypatch, named):
    monkeypatch.setenv("SUBLET_CACHE", str(tmp_path))
    server.names, server.files["config.json"] = named, b'{"model_type": "granitemoe"}'
    commit, listed, damage = listing()
    assert (commit, {each["name"] for each in listed}, damage) == (COMMIT, set(server.files), [])
    assert headers.read(Model(source="org/tiny"))["config"] == {"model_type": "granitemoe"}
    folder = sources.download("org/tiny")
    assert (folder.name, {each.name: each.read_bytes() for each in folder.iterdir()}) == (COMMIT, server.files)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_shard_that_was_cut_before_the_publisher_hashed_it_is_found(server, ranges):
    server.files[SHARDS[1]], server.ranges = server.files[SHARDS[1]][:-1], ranges
    assert [each[:2] for each in listing()[2]] == [(SHARDS[1], "cut")]


def test_a_published_name_that_leaves_the_folder_is_refused_before_any_download(server, tmp_path):
    server.files["a/../../outside.json"] = b"{}"
    with refused("checkpoint-source", "would leave its folder"):
        listing()
    assert read(tmp_path) == {}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_large_checkpoint_is_relayed_through_faults_and_takes_no_room_here(server, tmp_path, monkeypatch, ranges):
    monkeypatch.setattr(contents, "CACHED_BYTES", 100)
    server.ranges, server.faults = ranges, [(429, {}), 3000, (503, {}), 9000]
    origin = manifest_of({SHARDS[0]: server.files[SHARDS[0]]}, commit=COMMIT)
    assert b"".join(contents.blocks(origin, origin["files"][0], 77)) == server.files[SHARDS[0]][77:]
    assert (server.faults, read(tmp_path)) == ([], {})


@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_too_large_for_one_request_is_relayed_in_spans(server, monkeypatch, ranges):
    monkeypatch.setattr("sublet_node.weights.sources.SPAN_BYTES", 20_001)
    server.ranges, server.most, content = ranges, 20_001, server.files[SHARDS[0]]
    assert b"".join(hub.stream("org/tiny", COMMIT, SHARDS[0], 77, len(content))) == content[77:]
    assert len(server.asked) == (-(-(len(content) - 77) // 20_001) if ranges else 1)
