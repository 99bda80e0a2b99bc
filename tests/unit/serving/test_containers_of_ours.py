"""What a node asks of Docker and Podman for a trial's image. tests/lab/runtime runs the real ones."""

import json
import shlex
from pathlib import Path

import launched
import pytest
from stand_ins import refused

from sublet import trial
from sublet_node import layout, system
from sublet_node.ledger import ledger, undo
from sublet_node.machine import images, owners, store
from sublet_node.serving import container

LOCKED = {"tag": "localhost/sublet-runtime:1", "reference": "docker.io/a/b@sha256:2", "size": 5 << 30}


@pytest.fixture
def engine(program, sandbox):
    """Installs one that notes its commands, and answers with that shell text."""

    def install(name, answers=""):
        program(name, f'echo "$*" >> {sandbox}/asked\n{answers}')
        return lambda: (sandbox / "asked").read_text().splitlines()

    return install


def test_a_container_numbers_the_lent_gpus_from_0_and_has_the_images_search_path(tmp_path):
    (file := tmp_path / "mine.yml").write_text("model: {source: a/b}\nruntime: {image: a/b}\nserve: {pp: 3}\n")
    fleet = launched.prepared(file, {"one": [3, 1], "two": [2]})
    for node in fleet:
        own = {"image": {"id": "sha256:1"}, "variables": {"PATH": "/its/bin", "PYTHONPATH": "/its/lib"}}
        node.facts["runtimes"][trial.load(file).runtime.key] |= own
    given = launched.given(file, fleet, "one")
    assert [each["env"]["CUDA_VISIBLE_DEVICES"] for each in given["serve"]["processes"]] == ["0", "1", "0"]
    assert [given["environment"].get(name) for name in ("PATH", "PYTHONPATH", "CUDA_HOME")] == [
        "/its/bin",
        "/its/lib",
        None,
    ]
    assert (given["container"]["gpus"], given["container"]["weights"]) == ([3, 1], ["/store/weights"])
    fleet.nodes["two"].facts["runtimes"][trial.load(file).runtime.key]["image"] = {"id": "sha256:2"}
    assert (
        launched.given(file, fleet, "one")["serve"]["endpoint"]["fingerprint"]
        != given["serve"]["endpoint"]["fingerprint"]
    )


@pytest.mark.parametrize(
    ("name", "way", "options"),
    [
        ("docker", "hook", ['--gpus="device=1,3"', "--cgroup-parent=sublet_server_2.slice"]),
        ("podman", "cdi", ["--device=nvidia.com/gpu=1", "--device=nvidia.com/gpu=3", "--cgroups=disabled"]),
    ],
)
def test_it_gets_the_lent_gpus_and_the_weights_read_only(loan, engine, tmp_path, monkeypatch, name, way, options):
    engine(name, "echo '[]'")
    monkeypatch.setattr(container, "_limit_options", list)
    monkeypatch.setattr(system, "as_user", lambda _: {"user": 990, "group": 990, "extra_groups": [990]})
    monkeypatch.setattr(system, "group_id", lambda _: 991)
    Path(layout.RUN).mkdir(parents=True, exist_ok=True)
    (weights := tmp_path / 'snap,shot "$(id)').mkdir()
    (tmp_path / "blob").touch()
    (weights / "model.safetensors").symlink_to("../blob")
    image = {"engine": name, "id": "sha256:1", "gpus_by": way, "cgroups": "systemd"}
    wanted = {
        "image": image,
        "user": "sublet",
        "gpus": [3, 1],
        "cache": "/c",
        "infiniband": False,
        "peers": ["localhost"],
    }
    made = container.arrange("serve", "sublet-server-2.service", wanted | {"weights": [str(weights)]}, ["serve.sh"])
    words = shlex.split(Path(made["script"]).read_text(), comments=True)
    quoted = str(weights).replace('"', '""')
    assert {*options, "--user=990:991", "--cap-drop=ALL"} <= set(words)
    assert f'--mount=type=bind,"source={quoted}","target={quoted}",readonly' in words
    assert f"--mount=type=bind,source={tmp_path}/blob,target={tmp_path}/blob,readonly" in words
    fences = [each.read_text() for each in Path(layout.VOLATILE_UNITS).glob("system/*.slice")]
    assert ["IPAddressAllow=localhost" in each for each in fences] == [True] * (name == "docker")


@pytest.mark.parametrize("labels", [{layout.CONTAINER_LABEL: "1"}, {}], ids=["ours", "a namesake"])
def test_the_undo_removes_a_container_only_if_it_has_our_label(loan, engine, labels):
    shown = {"Name": "sublet-server", "State": {"Status": "exited", "StartedAt": ""}, "HostConfig": {}}
    asked = engine("podman", f"echo '{json.dumps([shown | {'Config': {'Labels': labels}}])}'")
    ledger.held().record(
        "serve",
        [{"kind": "container", "phase": "cleanup", "name": "sublet-server", "engine": "podman", "state": "removed"}],
    )
    assert undo.undo(steps=["serve"]).findings == []
    assert ("rm --force --volumes -- sublet-server" in asked()) == bool(labels)


def test_a_process_in_our_slice_belongs_to_its_unit():
    assert owners.of_cgroup(f"0::/sublet_server_2.slice/docker-{'a' * 64}.scope") == (
        "unit",
        "sublet-server-2.service",
        None,
    )
    assert owners.of_cgroup(f"0::/system.slice/docker-{'a' * 64}.scope").kind == "docker"


def test_a_node_with_no_engine_or_no_way_to_the_gpus_is_refused(engine, program, tmp_path, monkeypatch):
    monkeypatch.setattr(images, "CDI_FOLDERS", [str(tmp_path)])
    with refused("container-engine", "needs docker or podman"):
        images.choose(None)
    engine("docker", "echo podman version 4.3.1")
    engine("podman")
    program(images.HOOK, "")
    with refused("container-engine", "podman has no way"):
        images.choose(None)
    (tmp_path / "nvidia.yaml").write_text("kind: nvidia.com/gpu")
    assert images.choose(None) == ("podman", "cdi")


@pytest.mark.parametrize("is_ours", [True, False])
def test_only_an_image_that_we_brought_is_removed_or_counted(engine, tmp_path, is_ours):
    asked, folder = engine("docker"), tmp_path / "images/image-0123456789ab"
    system.run(["docker", "info"])
    for brought in (is_ours, False):  # A later trial finds it there.
        images.note(str(folder), "docker", LOCKED, brought)
    assert (store.examine(str(tmp_path))[0][str(folder)] > 5 << 30) == is_ours
    assert images.discard(str(folder)) is None
    assert asked() == ["info", *[f"rmi -- {LOCKED['tag']}"] * is_ours]
