"""Tracing GPU processes to their owners, and the rest of what a node says of itself. All input is written by hand."""

import json

import pytest

from sublet_node import system
from sublet_node.machine import discovery, gpus, hardware, owners
from sublet_node.machine.owners import Owner
from sublet_node.residents import occupants

ID = "ab" * 32
USERS = "0::/user.slice/user-0.slice/user@0.service"


@pytest.mark.parametrize(
    ("cgroup", "owner"),
    [
        ("0::/system.slice/stt.service", Owner("unit", "stt.service")),
        ("0::/system.slice/system-tts.slice/tts@2.service/workers", Owner("unit", "tts@2.service")),
        ("4:memory:/\n1:name=systemd:/system.slice/stt.service\n0::/", Owner("unit", "stt.service")),
        ("9:name=systemd:/\n0::/system.slice/stt.service", Owner("unit", "stt.service")),
        (f"{USERS}/app.slice/jupyter.service", Owner("unit", "jupyter.service", "root")),
        (f"0::/system.slice/docker-{ID}.scope", Owner("docker", ID)),
        (f"0::/docker/{ID}", Owner("docker", ID)),
        (f"0::/machine.slice/libpod-{ID}.scope/container", Owner("podman", ID)),
        (f"{USERS}/user.slice/libpod-{ID}.scope", Owner("podman", ID, "root")),
        (f"0::/kubepods.slice/pod1.slice/docker-{ID}.scope", Owner("kubernetes")),
        ("0::/user.slice/user-1000.slice/session-3.scope", Owner("none")),
        (f"{USERS}/app.slice/tmux-spawn-1.scope", Owner("none")),
        ("0::/", Owner("none")),
    ],
)
def test_a_cgroup_names_the_owner(cgroup, owner):
    assert owners.of_cgroup(f"{cgroup}\n") == owner


@pytest.fixture
def running(tmp_path, monkeypatch, program):
    """Starts made-up processes, each on GPU 0 and with a GiB of RAM."""
    on_gpu = []
    monkeypatch.setattr(owners, "PROC", str(tmp_path))
    monkeypatch.setattr(gpus, "processes", lambda: on_gpu)
    program("systemctl", 'for unit; do :; done; echo "Id=$unit"; case $unit in run-*) echo Transient=yes;; esac')

    def start(*cgroups):
        for pid, cgroup in enumerate(cgroups, 100):
            (folder := tmp_path / str(pid)).mkdir()
            (folder / "cgroup").write_text(f"0::{cgroup}\n")
            (folder / "smaps_rollup").write_text("Pss: 9 kB\nPss_Anon:  524288 kB\nPss_Shmem:  524288 kB\n")
            on_gpu.append({"pid": pid, "gpu": 0, "mib": 1, "name": "python"})

    return start


def test_a_units_processes_are_one_resident_checked_at_its_own_port(running, program, web, monkeypatch):
    monkeypatch.setattr(occupants, "_FIRST_INTERNAL_PORT", 1 << 16)
    running("/system.slice/stt.service", "/system.slice/stt.service", "/system.slice/quiet.service")
    program("ss", f"""echo 'LISTEN 0 5 0.0.0.0:{web.server_port} 0.0.0.0:* users:(("python",pid=101,fd=3))'""")
    web.pages["/health"] = b""
    assert [(each["resident"], len(each["processes"])) for each in occupants.find()] == [
        ({"name": "stt", "unit": "stt.service", "check": {"http": f"{web.url}/health"}, "gpus": [0]}, 2),
        ({"name": "quiet", "unit": "quiet.service", "gpus": [0]}, 1),
    ]


@pytest.mark.parametrize(
    ("cgroup", "reason"),
    [
        ("/user.slice/user-1000.slice/session-3.scope", "stop and start commands"),
        ("/system.slice/run-u7.service", "transient"),
        ("/system.slice/gdm.service", "desktop"),
        ("/system.slice/cron.service", "others' jobs"),
        ("/system.slice/sublet-ray.service", "sublet trial"),
        ("/kubepods/pod1/x", "Kubernetes"),
        (f"/system.slice/docker-{ID}.scope", "docker"),
    ],
)
def test_what_could_not_be_paused_and_brought_back_is_explained_and_not_proposed(running, cgroup, reason):
    running(cgroup)
    [found] = occupants.find()
    assert "resident" not in found
    assert reason in found["why_not"]


@pytest.mark.parametrize(
    ("labels", "removed", "resident"),
    [
        ({}, False, {"name": "llm", "container": "llm"}),
        ({"com.docker.compose.project": "shop"}, False, {"name": "shop", "compose": "shop"}),
        ({}, True, None),
    ],
)
def test_a_container_is_checked_at_its_published_port(running, program, web, monkeypatch, labels, removed, resident):
    monkeypatch.setattr(occupants, "_FIRST_INTERNAL_PORT", 1 << 16)
    running(f"/system.slice/docker-{ID}.scope")
    state = {"Status": "running", "StartedAt": ""}
    shown = [{"Name": "/llm", "State": state, "HostConfig": {"AutoRemove": removed}, "Config": {"Labels": labels}}]
    ports = f"8000/tcp -> 0.0.0.0:{web.server_port}"
    program("docker", f"case $1 in ps) echo llm;; port) echo '{ports}';; *) echo '{json.dumps(shown)}';; esac")
    web.pages["/v1/models"] = {"data": [{"id": "tiny", "owned_by": "vllm"}]}
    [found] = occupants.find()
    assert found.get("resident") == (
        resident and {**resident, "engine": "docker", "check": {"completion": web.url}, "gpus": [0]}
    )
    assert all(request.body is None for request in web.requests)


def test_an_engines_internal_ports_are_sent_nothing_and_a_silent_port_is_a_tcp_check(web, monkeypatch):
    address = f"127.0.0.1:{web.server_port}"
    monkeypatch.setattr(occupants, "_FIRST_INTERNAL_PORT", web.server_port)
    assert (occupants.likely_check([address]), web.requests) == (None, [])
    monkeypatch.setattr(occupants, "_FIRST_INTERNAL_PORT", 1 << 16)
    web.pages["/v1/models"] = {"data": [{"id": "whisper"}]}
    assert occupants.likely_check([address]) == {"tcp": address}


def test_ram_that_residents_and_our_own_units_hold_is_not_counted_as_others(running, monkeypatch):
    running("/system.slice/stt.service", "/system.slice/sublet-ray.service", "/system.slice/database.service")
    monkeypatch.setattr(system, "total_ram", lambda: 64 << 30)
    monkeypatch.setattr(system, "available_ram", lambda: 54 << 30)
    found = hardware.measure("absent0", [{"name": "stt"}, {"name": "script", "stop": "x", "start": "y"}])
    assert (found["ram_of_residents"], found["ram_of_others"]) == (1 << 30, 8 << 30)
    assert (found["gpus"], found["link_mbit"]) == ([], None)
    assert found["gpu_problem"].startswith("nvidia-smi")


def test_environments_are_read_from_their_files(tmp_path):
    layouts = {
        "venv": ("pyvenv.cfg", "home = /usr/bin\nversion_info = 3.12.3\n", ["vllm-0.19.1", "typing_extensions-4.1"]),
        "conda [old]": ("include/python3.12/patchlevel.h", '#define PY_VERSION   "3.12.13"\n', ["ray-2.52.1"]),
        "other": ("pyvenv.cfg", "version = 3.12.3\n", ["torch-2.10.0"]),
    }
    for name, (marker, content, packages) in layouts.items():
        for file in ("bin/python", marker, *(f"lib/python3.12/site-packages/{p}.dist-info/RECORD" for p in packages)):
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text(content)
    assert [each["versions"] for each in discovery.environments(map(str, tmp_path.iterdir()))] == [
        {"python": "3.12.13", "ray": "2.52.1"},
        {"python": "3.12.3", "vllm": "0.19.1"},
    ]
