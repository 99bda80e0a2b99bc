"""Copying between nodes, from a folder and from a hub."""

import errno
import http.client
import io
import json
import os
import random
import socket
import subprocess
import threading
from pathlib import Path

import mock_hub
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stand_ins import refused
from transfers import TOKEN, Nodes, free_port, manifest_of, read, write

from sublet.checkpoint import routes
from sublet_node import layout, system
from sublet_node.machine import store
from sublet_node.weights import fetching, hashing, meter, part, sources, supply, upload
from sublet_node.weights.meter import Meter
from sublet_node.weights.shelf import Shelf, part_of

BLOCK = 4096
CONTENTS = {
    "config.json": b"{}",
    "empty": b"",
    "one.safetensors": random.Random(1).randbytes(10 * BLOCK + 17),
    "deep/two.safetensors": random.Random(2).randbytes(4 * BLOCK),
}
ONE, EVERYTHING = "one.safetensors", sorted(CONTENTS)


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    monkeypatch.setattr(part, "BLOCK", BLOCK)
    monkeypatch.setattr(sources.Hub, "patience", 1.5)
    monkeypatch.setattr(sources.Peer, "patience", 1.5)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def nodes(tmp_path):
    return Nodes(tmp_path, CONTENTS, "abc")


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "source", CONTENTS)


@pytest.fixture
def staged(nodes, source):
    nodes.stage(source=source)
    return nodes


@pytest.fixture
def hub():
    with mock_hub.serving(dict(CONTENTS)) as served:
        yield served


def flip_a_byte(path, unseen_by=None):
    """Keeps the size and the mtime. With `unseen_by`, also the stamp on record, as rot on the disk does."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[100] ^= 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    if unseen_by:
        memo = Path(f"{unseen_by}.checked")
        known = json.loads(memo.read_text())
        known[path.name][-1] = path.stat().st_ctime_ns
        memo.write_text(json.dumps(known))


def leave_part(nodes, name, content):
    path = Path(part_of(str(nodes.folder(name)), manifest_of({ONE: CONTENTS[ONE]})["files"][0]))
    write(path.parent, {path.name: content})


def findings(outcome):
    return [(each.id, each.message) for each in outcome.findings]


def test_every_node_gets_a_recorded_copy_that_sha256sum_accepts(nodes, source):
    assert nodes.stage(source=source) == dict.fromkeys("abc", EVERYTHING)
    for name in "abc":
        folder = nodes.folder(name)
        assert read(folder) == CONTENTS
        assert nodes.record(name) == {**nodes.manifest, "path": str(folder)}
        subprocess.run(["sha256sum", "--quiet", "-c", f"{folder}.sha256"], cwd=folder, check=True)
        assert store.examine(str(folder.parents[1]))[1] == []
        assert not Path(f"{folder}.incoming").exists()
    assert read(source) == CONTENTS


def test_nothing_listens_afterwards(staged):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", staged.port))


def test_an_unchanged_rerun_reads_no_weights_and_deep_reads_them_all(staged, monkeypatch):
    assert staged.stage(deep=True) == {}
    assert staged.meters["b"].done == staged.manifest["size"]
    monkeypatch.setattr(hashing, "Uncached", lambda path: pytest.fail(f"{path} was read"))
    assert staged.stage() == {}
    assert not staged.check("b")["changed"]


def test_a_flipped_byte_with_the_same_size_and_mtime_is_replaced_alone_from_a_peer(staged):
    flip_a_byte(staged.folder("c") / ONE)
    assert staged.check("c")["copies"] == {str(staged.folder("c")): {ONE: "is altered"}}
    assert staged.record("c")["partial"]
    assert staged.stage()["c"] == [ONE]
    assert read(staged.folder("c")) == CONTENTS
    assert "partial" not in staged.record("c")


def test_rot_that_left_no_trace_is_found_by_deep_and_never_spreads(staged):
    flip_a_byte(staged.folder("a") / ONE, unseen_by=staged.folder("a"))
    (staged.folder("c") / ONE).unlink()
    assert staged.stage()["c"] == [ONE]
    assert read(staged.folder("c")) == CONTENTS
    assert staged.stage(deep=True)["a"] == [ONE]


def test_when_the_only_copy_is_rotten_the_others_files_still_arrive(tmp_path):
    nodes = Nodes(tmp_path, CONTENTS)
    write(nodes.folder("a"), CONTENTS)
    nodes.check("a")
    flip_a_byte(nodes.folder("a") / ONE, unseen_by=nodes.folder("a"))
    [finding] = nodes.stage()["b"].findings
    assert (finding.id, ONE in finding.message, "--deep" in finding.fix) == ("checksum-mismatch", True, True)
    assert set(read(nodes.folder("b"))) == set(CONTENTS) - {ONE}
    with refused("checkpoint-damaged", f"No node has a good copy of {ONE}", "it is altered", "it is missing"):
        nodes.plan(deep=True)


def starts(hub):
    """Where each request after the probe began."""
    return [int(span.removeprefix("bytes=").partition("-")[0]) for _, span, _ in hub.asked[1:]]


def test_the_hub_sends_each_byte_once_whatever_the_number_of_nodes(nodes, hub):
    assert nodes.stage(hub=hub.base) == dict.fromkeys("abc", EVERYTHING)
    probes = len(nodes.names)
    assert hub.sent == nodes.manifest["size"] + probes
    assert read(nodes.folder("c")) == CONTENTS


def test_the_controller_sends_only_to_one_node_and_only_if_none_has_a_route(nodes):
    parties = nodes.plan(hub=f"http://127.0.0.1:{free_port()}/org/tiny")
    assert [dict(each.wanted)[ONE][0].keys() & {"upload", "peer"} for each in parties] == [
        {"upload"},
        {"peer"},
        {"peer"},
    ]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_that_breaks_goes_on_from_that_byte(tmp_path, hub, ranges):
    nodes, hub.ranges, hub.faults = Nodes(tmp_path, {ONE: CONTENTS[ONE]}, "a"), ranges, [5000, 7000]
    assert nodes.stage(hub=hub.base) == {"a": [ONE]}
    assert starts(hub) == [0, 5000, 12000 if ranges else 7000]


@pytest.mark.parametrize("faults", [[], [100, (503, {}), 0]], ids=["whole", "broken"])
def test_a_file_too_large_for_one_request_comes_in_spans(tmp_path, hub, monkeypatch, faults):
    assert sources.SPAN_BYTES <= 5 * 10**9
    monkeypatch.setattr(sources, "SPAN_BYTES", 3 * BLOCK + 5)
    nodes, hub.most, hub.faults = Nodes(tmp_path, {ONE: CONTENTS[ONE]}, "a"), sources.SPAN_BYTES, faults
    assert nodes.stage(hub=hub.base) == {"a": [ONE]}
    assert (read(nodes.folder("a")), hub.sent) == ({ONE: CONTENTS[ONE]}, len(CONTENTS[ONE]) + 1)


@pytest.mark.parametrize("kept", [CONTENTS[ONE][: 3 * BLOCK + 9], b"x" * 3 * BLOCK], ids=["sound", "spoilt"])
def test_a_part_is_resumed_and_fetched_again_if_that_gives_a_wrong_hash(tmp_path, hub, kept):
    nodes = Nodes(tmp_path, {ONE: CONTENTS[ONE]}, "a")
    leave_part(nodes, "a", kept)
    assert nodes.stage(hub=hub.base) == {"a": [ONE]}
    assert starts(hub) == [3 * BLOCK, *[0] * kept.startswith(b"xx")]


def test_it_backs_off_on_429_and_5xx_for_as_long_as_the_hub_asks(tmp_path, hub, monkeypatch):
    pauses = []
    monkeypatch.setattr(sources.Hub, "patience", 900)
    nodes = Nodes(tmp_path, {ONE: CONTENTS[ONE]}, "a")
    [party] = nodes.plan(hub=hub.base)
    shelf = Shelf(str(nodes.shelf_root("a")), nodes.manifest)
    shelf.open_for_arrivals(["key"])
    fetch = fetching.Fetch(shelf, Meter(), 0, read_back=False)
    monkeypatch.setattr(fetch._abandoned, "wait", pauses.append)
    hub.faults = [(500, {}), (503, {}), (502, {}), (429, {"Retry-After": "30"}), (429, {"RateLimit": '"api";r=0;t=55'})]
    fetch.run([(nodes.manifest["files"][0], [sources.Hub(party.hub)])], lambda *_: None)
    assert [1 <= pauses[0] < 2, 2 <= pauses[1] < 4, 4 <= pauses[2] < 8, *pauses[3:]] == [True, True, True, 30, 55]
    assert read(nodes.folder("a")) == {ONE: CONTENTS[ONE]}


@pytest.mark.parametrize(("status", "times"), [(404, 1), (503, 100)])
def test_a_hub_that_keeps_failing_is_named_and_peers_do_not_wait_for_it(tmp_path, hub, status, times):
    hub.faults = [(status, {})] * times
    outcomes = Nodes(tmp_path, {ONE: CONTENTS[ONE]}).stage(hub=hub.base)
    assert f"{ONE} did not come from the hub (127.0.0.1): it answered {status}" in str(outcomes["a"])
    assert "it did not get the file itself" in str(outcomes["b"])


def test_wrong_bytes_of_the_right_size_from_the_hub_are_never_accepted(nodes, hub):
    hub.files[ONE] = bytes(len(CONTENTS[ONE]))
    assert [id for id, _ in findings(nodes.stage(hub=hub.base)["a"])] == ["checksum-mismatch"]
    assert not any((nodes.folder(name) / ONE).exists() for name in "abc")


def test_a_gated_hub_gets_the_token_and_its_storage_does_not(nodes, hub):
    with mock_hub.serving(CONTENTS) as storage:
        hub.token, hub.storage = "hf_secret", storage
        assert nodes.check("a", hub=hub.base)["target"]["hub"] == "token"
        assert nodes.stage(hub=hub.base, hub_token="hf_secret")["c"] == EVERYTHING
    assert {authorization for *_, authorization in storage.asked} == {None}


def test_a_server_that_is_not_the_hub_is_not_taken_for_it(nodes, hub):
    hub.files[ONE] = b"<html>Sign in to this network</html>"
    assert nodes.check("a", hub=hub.base)["target"]["hub"] is None


def test_a_peer_that_cannot_be_reached_is_named_with_its_port(nodes, source):
    parties = nodes.plan(source=source)
    [(id, message)] = findings(nodes.copy(parties[1:2])["b"])
    assert (id, f"from a (127.0.0.2:{nodes.port})" in message) == ("transfer-failed", True)


def test_room_is_checked_on_every_node_before_any_copies(nodes, source, monkeypatch):
    nodes.reserve = 1000
    free = nodes.manifest["size"] + 999
    monkeypatch.setattr(system, "space", lambda path: (0, free if "/c/" in path else 1 << 40))
    with refused("disk-space", "and a reserve of 1 KiB") as caught:
        nodes.stage(source=source)
    assert [each.node for each in caught.value.findings] == ["c"]
    assert not nodes.shelf_root("a").exists()
    leave_part(nodes, "c", b"1")
    assert nodes.stage(source=source)["c"] == EVERYTHING


def test_a_node_that_waives_the_estimate_is_given_its_routes(nodes):
    target = {"folder": "/f", "arrived": {}, "reserve": 0, "free": 0}
    lacking = {"/f": dict.fromkeys(CONTENTS, "is missing")}
    a, b = (
        routes.Party(name, "192.0.2.1", 1, lacking, target, waive=ids)
        for name, ids in {"a": ["disk-space"], "b": []}.items()
    )
    with refused("disk-space") as caught:
        routes.plan(nodes.manifest, [a, b], True)
    assert [each.node for each in caught.value.findings] == ["b"]


@pytest.mark.parametrize("how", ["the reserve", "no space at all"])
def test_a_disk_that_fills_in_mid_copy_stops_it_and_a_rerun_resumes(tmp_path, hub, monkeypatch, how):
    nodes, writes, pwrite = Nodes(tmp_path, {ONE: CONTENTS[ONE]}, "a"), [], os.pwrite
    nodes.reserve = 1000

    def filling(*arguments):
        if len(writes) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        writes.append(pwrite(*arguments))
        return writes[-1]

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", filling)
        patch.setattr(system, "space", lambda _: (0, 999 if len(writes) == 3 and how == "the reserve" else 1 << 40))
        assert [id for id, _ in findings(nodes.stage(hub=hub.base)["a"])] == ["disk-space"]
    assert nodes.stage(hub=hub.base) == {"a": [ONE]}
    assert hub.asked[-1][1].startswith(f"bytes={3 * BLOCK}-")


def test_a_filesystem_without_direct_io_is_written_all_the_same(nodes, source, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(part.fcntl, "fcntl", refuse)
    nodes.stage(source=source)
    assert read(nodes.folder("b")) == CONTENTS


@pytest.mark.parametrize("name", ["../outside", "/etc/outside", "a/../../outside", "a//b", ".", "", "a\0"])
def test_a_manifest_whose_names_leave_the_folder_is_refused(tmp_path, name):
    with refused("checkpoint-source", "would leave its folder"):
        Nodes(tmp_path, {name: b"x"}).plan()
    assert read(tmp_path) == {}


@pytest.mark.parametrize("folder", ["..", "../environments", "/etc-0123456789ab", "a/b-0123456789ab"])
def test_a_manifest_whose_folder_is_not_ours_is_refused(nodes, folder):
    nodes.manifest["folder"] = folder
    with refused("checkpoint-source", "is not one of sublet's folders"):
        nodes.plan()


def test_a_link_in_the_folder_is_not_written_through(tmp_path, source):
    nodes = Nodes(tmp_path, CONTENTS, "a")
    (outside := tmp_path / "outside").mkdir()
    nodes.folder("a").mkdir(parents=True)
    (nodes.folder("a") / "deep").symlink_to(outside)
    assert "through a link" in str(nodes.stage(source=source)["a"])
    assert read(outside) == {}


@pytest.mark.parametrize(
    ("origin", "token", "path", "status"),
    [
        ("127.0.0.3", TOKEN, f"/{ONE}", 206),
        ("127.0.0.4", TOKEN, f"/{ONE}", None),
        ("127.0.0.3", "another", f"/{ONE}", 403),
        ("127.0.0.3", TOKEN, "/config.json", 404),
        ("127.0.0.3", TOKEN, f"/../source/{ONE}", 404),
    ],
)
def test_only_listed_files_are_served_and_only_to_listed_peers(source, origin, token, path, status):
    offer = {"port": 0, "files": {ONE: str(source)}, "peers": ["127.0.0.3"], "coming": []}
    served = supply.Supply(offer, "127.0.0.2", TOKEN, Meter())
    connection = http.client.HTTPConnection(*served.server_address, source_address=(origin, 0))
    try:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}", "Range": "bytes=0-"})
        assert connection.getresponse().status == status
    except ConnectionError:
        assert status is None
    finally:
        connection.close()
        served.close()


def test_a_supplier_whose_peer_has_died_gives_up(nodes, source, monkeypatch):
    monkeypatch.setattr(supply, "IDLE_SECONDS", 0.05)
    assert nodes.copy(nodes.plan(source=source)[:1]) == {"a": EVERYTHING}


def test_peers_wait_for_what_the_controller_uploads_and_it_resumes(nodes, monkeypatch):
    monkeypatch.setattr(supply, "HOLD_SECONDS", 0.01)
    leave_part(nodes, "a", CONTENTS[ONE][:5000])
    parties = nodes.plan(has_origin=True)
    write(layout.TRANSFER, {"status.json": b'{"id": "1"}'})
    listed, pieces = {file["name"]: file for file in nodes.manifest["files"]}, b""
    for name, _ in parties[0].wanted:
        offset = parties[0].target["arrived"].get(name, 0)
        if rest := CONTENTS[name][offset:]:
            pieces += upload.piece(part_of(str(nodes.folder("a")), listed[name]), offset, len(rest)) + rest
    assert CONTENTS[ONE][:100] not in pieces
    assert upload.receive("an earlier job", io.BytesIO(pieces)) == 1
    threading.Timer(0.1, upload.receive, ["1", io.BytesIO(pieces)]).start()
    assert nodes.copy(parties) == dict.fromkeys("abc", EVERYTHING)


def test_the_rate_limit_holds_over_time_and_a_pause_earns_no_burst(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(meter.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(meter.time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    limited = Meter(limit=100)
    for _ in range(10):
        limited.advance(50)
    assert now[0] == 5
    now[0] = 1000
    for _ in range(10):
        limited.advance(50)
    assert now[0] == 1004.5


NAMES = st.text(st.sampled_from("ab %?#+\n\\\"'$é"), min_size=1, max_size=6)


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(NAMES, st.integers(0, 3 * BLOCK), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_whatever_each_node_has_all_end_with_the_same_files(tmp_path_factory, sizes, chance):
    contents = {name: random.Random(name).randbytes(size) for name, size in sizes.items()}
    nodes = Nodes(tmp_path_factory.mktemp("nodes"), contents, "abc")
    for name, content in contents.items():
        good, *others = chance.sample("abc", 3)
        write(nodes.folder(good), {name: content})
        for other in others:
            write(nodes.folder(other), chance.choice([{}, {name: content}, {name: content[::-1]}, {name: b"cut"}]))
    nodes.stage()
    assert [read(nodes.folder(name)) for name in "abc"] == [contents] * 3
