"""The fabric role's real scripts without Ray: each node is a process on loopback, and torch is a stand-in."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import launched
import pytest
from cli import lab_trial

from sublet import trial
from sublet.launch import proofs

ADDRESSES = {"a": "127.0.0.1", "b": "127.0.0.2"}
TOKEN = "7" * 64
FOR_EVER = 3600  # A test that waited for such a deadline would fail on its own, shorter one.
SEATS = [
    {"node": node, "gpu": gpu, "sees": sees} for node, gpu, sees in [("a", 2, "2,3"), ("a", 3, "2,3"), ("b", 0, "0")]
]

# It notes its calls in $NOTES. $FAULT is Python that a call runs first, by its name.
TORCH = """
import json, os, signal, sys, time, types

def called(name, *more):
    with open(os.environ["NOTES"], "a") as notes:
        print(json.dumps([name, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), *more]), file=notes)
    exec(json.loads(os.environ["FAULT"]).get(name, ""))

class Tensor:
    def __init__(self, *_, **__): pass
    sum = lambda self: self
    item = lambda self: 8
    unique = lambda self: [float(os.environ.get("SUM", 3))]

full = arange = zeros_like = Tensor
ones = lambda *_, **__: called("ones") or Tensor()
equal, int32 = lambda *_: True, "int32"
bfloat16, float8_e4m3fn, float8_e5m2 = "bf16", "e4m3", "e5m2"
cuda = types.SimpleNamespace(set_device=lambda n: called("set_device", n))
distributed = sys.modules["torch.distributed"] = types.SimpleNamespace(
    TCPStore=lambda *_, **__: None,
    init_process_group=lambda backend, **_: called("join", backend),
    all_reduce=lambda _: called("all_reduce"),
    send=lambda _, other: called("send", other),
    recv=lambda *_: None,
)
"""
FLASHINFER = """
import sys, torch, types

def module(name):
    return lambda *shape: types.SimpleNamespace(build_and_load=lambda: torch.called(name, *shape))

gen_batch_prefill_module, gen_sampling_module = module("attention"), module("sampling")
sys.modules["flashinfer.jit"] = sys.modules["flashinfer.jit.sampling"] = sys.modules[__name__]
"""
SHAPE = {"dtype": "bfloat16", "cache": "fp8", "head_size": 256, "windowed": False, "capped": False}
KILLED = "os.kill(os.getpid(), signal.SIGKILL)"
STUCK = f"time.sleep({FOR_EVER})"


class Nodes:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.hosts = folder, stack, {}
        for name in ("lib/torch", "lib/triton", "bin", "work", "cache"):
            (folder / name).mkdir(parents=True)
        (folder / "lib/torch/__init__.py").write_text(TORCH)
        (folder / "lib/flashinfer.py").write_text(FLASHINFER)
        # The kernel's program ends as it imports this.
        (folder / "lib/triton/__init__.py").write_text("import torch\ntorch.called('triton')\nraise SystemExit")
        (folder / "bin/nvidia-smi").write_text("#!/bin/sh\nprintf '0, 5000, 12.0\\n2, 9000, 9.0\\n3, 9000, 9.0\\n'")
        (folder / "bin/nvidia-smi").chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def ask(self, script, **terms):
        member = {"gpus": 1, "interface": "lo", "fabric": {"GLOO_SOCKET_IFNAME": "lo"}}
        request = {
            "addresses": ADDRESSES,
            "port": self.port,
            "deadline": FOR_EVER,
            "tests": ["collective", "speed"],
            "object_bytes": (3 << 20) + 5,
            "gpus": 3,
            "seats": SEATS,
            "nvcc_on": [],
            "attention": [],
            "sampler": False,
            "build_seconds": FOR_EVER,
            "device": "cuda",
            "room_mib": 0,
            "mark": str(self.folder / "rehearsed"),
        }
        self.script = proofs.script(script, with_ray=False)
        self.request = proofs.among(request | terms, dict.fromkeys(["a", "b", "held"], member), "a")
        return self

    def process(self, request, variables, **options):
        env = {
            "PATH": str(self.folder / "bin"),
            "PYTHONPATH": str(self.folder / "lib"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "HOME": str(self.folder / "work/home"),
            "TMPDIR": str(self.folder / "work/tmp"),
            "TRITON_CACHE_DIR": str(self.folder / "cache"),
            "GLOO_SOCKET_IFNAME": "lo",
            "NOTES": str(self.folder / "notes"),
            "FAULT": "{}",
            "SUBLET_TOKEN": TOKEN,
        }
        argv = [sys.executable, "-S", "-c", self.script, json.dumps(request)]
        process = self.stack.enter_context(
            subprocess.Popen(argv, env=env | variables, cwd=self.folder / "work", **options)
        )
        self.stack.callback(process.terminate)
        return process

    def host(self, node, variables=None, **faults):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind("")
            systemd.settimeout(60)
            own = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode(), "FAULT": json.dumps(faults)}
            self.hosts[node] = self.process({**self.request, "host_of": node}, own | (variables or {}))
            assert systemd.recv(99) == b"READY=1"
        return self

    def drive(self):
        self.found = json.loads(self.process(self.request, {}, stdout=subprocess.PIPE).communicate(timeout=120)[0])
        self.assert_all_gone()
        findings, _, self.lines = proofs.read(self.found)
        assert not re.search(r"\bray\b", f"{findings} {self.lines}", re.IGNORECASE)
        return [(each.node, each.id, each.message) for each in findings]

    def calls(self, name=None):
        notes = self.folder / "notes"
        made = map(json.loads, notes.read_text().splitlines() if notes.exists() else [])
        return [call[1:] for call in made if name in (None, call[0])]

    def assert_all_gone(self):
        assert [host.wait(60) for host in self.hosts.values()] == [0] * len(self.hosts)
        for pid, *_ in self.calls():
            status = Path(f"/proc/{pid}/status")
            assert not status.exists() or "zombie" in status.read_text()
        assert [*(self.folder / "work").iterdir(), *(self.folder / "cache").iterdir()] == []


@pytest.fixture
def nodes(tmp_path):
    with ExitStack() as stack:
        yield Nodes(tmp_path, stack)


def test_the_link_is_measured_and_the_collective_run_among_the_nodes_that_take_part(nodes):
    assert nodes.ask("prove.py").host("a").host("b").drive() == []
    measured = nodes.found["measured"]
    assert (measured["placement"], measured["collective"], list(measured["links"])) == (None, ["a", "b"], ["b"])
    assert measured["links"]["b"]["fabric_bytes"] >= measured["links"]["b"]["object_bytes"] == (3 << 20) + 5
    assert len(nodes.calls("all_reduce")) == 2


@pytest.mark.parametrize(("seconds_allowed", "mbit"), [(FOR_EVER, 8), (-1, 1)])
def test_a_link_has_the_speed_of_its_best_transfer_unless_there_is_no_time_to_repeat(nodes, seconds_allowed, mbit):
    nodes.ask("prove.py", object_bytes=1_000_000)
    scripted = f"TRANSFER_SECONDS, took = {seconds_allowed}, iter([8, 4, 1, 2])\n"
    scripted += "Node.fetch = lambda _, sent: (next(took), sent)\n"
    nodes.script = nodes.script.replace("\nrun(main, Node)", f"\n{scripted}run(main, Node)")
    assert nodes.host("a").host("b").drive() == []
    assert nodes.found["measured"]["links"]["b"]["object_mbit"] == mbit


@pytest.mark.parametrize(
    ("variables", "id", "said"),
    [({"GLOO_SOCKET_IFNAME": "eth9"}, "fabric-mismatch", "eth9"), ({"SUM": "2"}, "fabric-collective", "wrong sums")],
)
def test_a_wrong_setting_and_a_wrong_sum_are_found(nodes, variables, id, said):
    [found] = nodes.ask("prove.py").host("a").host("b", variables).drive()
    assert found[:2] == ("b", id) and said in found[2]


@pytest.mark.parametrize(
    ("on_a", "on_b", "said"),
    [
        (STUCK, "raise RuntimeError('no route')", "no route"),
        (STUCK, KILLED, "killed by signal 9"),
        ("raise RuntimeError('Connection closed by peer')", KILLED, "killed by signal 9"),
    ],
)
def test_the_node_that_failed_is_blamed_without_waiting_for_its_peer(nodes, on_a, on_b, said):
    [found] = nodes.ask("prove.py").host("a", all_reduce=on_a).host("b", all_reduce=on_b).drive()
    assert found[:2] == ("b", "fabric-collective") and said in found[2]


def test_only_the_node_that_is_late_is_named_at_the_deadline(nodes):
    nodes.ask("prove.py").host("a").host("b", all_reduce=STUCK)
    nodes.request["deadline"] = 5
    assert nodes.drive() == [("b", "fabric-collective", "A Gloo all-reduce did not finish within 5 s")]


def test_a_node_that_does_not_answer_is_unreachable(nodes):
    with socket.socket() as closed:
        closed.bind((ADDRESSES["b"], nodes.port))
        [found] = nodes.ask("prove.py").host("a").drive()
    assert found[:2] == ("b", "fabric-unreachable") and f"127.0.0.2:{nodes.port}" in found[2]


def test_a_caller_without_the_token_gets_no_worker_and_hinders_nobody(nodes):
    nodes.ask("prove.py").host("a").host("b")
    there = (ADDRESSES["b"], nodes.port)
    with socket.create_connection(there, 60), socket.create_connection(there, 60) as wrong:
        wrong.sendall(b"8" * len(TOKEN))
        assert wrong.recv(1) == b""
        assert nodes.drive() == []


def test_a_host_whose_driver_never_comes_ends_by_itself(nodes):
    nodes.ask("prove.py", deadline=1).host("b").assert_all_gone()


@pytest.mark.parametrize("ended", ["the driver", "the unit"])
def test_nothing_is_left_of_a_rehearsal_that_is_ended_while_it_compiles(nodes, ended):
    os.mkfifo(compiling := nodes.folder / "compiling")
    nodes.ask("rehearse.py").host("a", triton=f"open({str(compiling)!r}, 'w').close(); {STUCK}").host("b")
    driver = nodes.process(nodes.request, {}, stdout=subprocess.DEVNULL)
    subprocess.run(["cat", compiling], timeout=60, check=True)
    assert list((nodes.folder / "cache").iterdir())
    driver.kill() if ended == "the driver" else nodes.hosts["a"].send_signal(signal.SIGTERM)
    nodes.assert_all_gone()
    assert not (nodes.folder / "rehearsed-cuda").exists()


def test_each_gpu_is_rehearsed_as_its_launcher_will_see_it(nodes):
    assert nodes.ask("rehearse.py").host("a").host("b").drive() == []
    assert sorted(call[1:] for call in nodes.calls("set_device")) == [["0", 0], ["2,3", 0], ["2,3", 1]]
    assert sorted(sees for _, sees in nodes.calls("triton")) == ["0", "3"]
    assert len({tuple(call) for call in nodes.calls("send")}) == 6
    assert nodes.lines == ["A tensor passed over nccl between every pair of 3 workers."]
    assert (nodes.folder / "rehearsed-cuda").exists()


def test_a_worker_takes_its_gpu_only_after_its_children_have_ended(nodes):
    """In the compute mode Exclusive_Process, a child could not use the GPU beside it."""
    assert nodes.ask("rehearse.py").host("a").host("b").drive() == []
    order = [json.loads(line)[0] for line in (nodes.folder / "notes").read_text().splitlines()]
    assert list(dict.fromkeys(order)) == ["ones", "triton", "set_device", "join", "send", "all_reduce"]
    assert not {pid for pid, _ in nodes.calls("ones")} & {pid for pid, *_ in nodes.calls("set_device")}


def test_flashinfers_own_module_is_built_while_the_residents_fill_the_gpus(nodes):
    assert nodes.ask("rehearse.py", room_mib=99999, nvcc_on=[12], attention=[SHAPE]).host("a").host("b").drive() == []
    assert [call[1:] for call in nodes.calls()] == [
        ["0", "fa2", "bf16", "e4m3", "bf16", "int32", 256, 256, 0, False, False, False]
    ]
    assert nodes.lines[0].startswith("b: flashinfer-cubin is not installed, so workers may fetch kernels")


@pytest.mark.parametrize(("has_nvcc", "failed"), [(True, ["a"]), (False, [])])
def test_the_sampler_is_built_wherever_there_is_an_nvcc(nodes, has_nvcc, failed):
    if has_nvcc:
        (nodes.folder / "bin/nvcc").touch(0o755)
    broken = "raise RuntimeError('Ninja build failed\\nld: cannot find -lcudart\\nninja: stopped')"
    found = nodes.ask("rehearse.py", sampler=True).host("a", sampling=broken).host("b").drive()
    assert found == [
        (node, "rehearsal-failed", "Building FlashInfer's kernels: ld: cannot find -lcudart") for node in failed
    ]
    assert sorted(sees for _, sees in nodes.calls("sampling")) == ["0", "2,3"] * has_nvcc


@pytest.mark.parametrize(("room", "fault"), [(6000, ""), (1, "raise RuntimeError('CUDA out of memory')")])
def test_the_rehearsal_waits_for_room(nodes, room, fault):
    assert nodes.ask("rehearse.py", room_mib=room).host("a").host("b", ones=fault).drive() == []
    assert "follows the quiet step" in nodes.lines[0]
    assert not (nodes.folder / "rehearsed-cuda").exists()


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("ones", "Using its GPU"),
        ("triton", "with triton"),
        ("join", "nccl group"),
        ("send", "b's GPU 0"),
        ("all_reduce", "among all 3"),
    ],
)
def test_each_part_of_the_rehearsal_can_fail(nodes, call, said):
    [found] = nodes.ask("rehearse.py").host("a").host("b", **{call: "raise RuntimeError('broken')"}).drive()
    assert found[:2] == ("b", "rehearsal-failed") and said in found[2] and "broken" in found[2]
    assert not (nodes.folder / "rehearsed-cuda").exists()


def wanted(folder, gpus, stages, env=None, **changes):
    path = lab_trial(folder, sample="lab-no-ray", serve={"pipeline-parallel-size": stages}, **changes)
    fleet = launched.prepared(path, gpus)
    for node in fleet:
        node.host.update(waive=[], env=env or {})
    return proofs.wanted(trial.load(path), fleet)


def test_only_the_gpus_that_the_launchers_use_have_seats(tmp_path):
    asked = wanted(tmp_path, {"a": [0, 1, 2, 3], "b": [1, 2, 5], "held": [0]}, stages=6)
    assert asked["fabric"]["tests"] == ["collective", "speed"]
    assert asked["fabric"]["addresses"] == asked["rehearsal"]["addresses"] == {"a": "192.0.2.1", "b": "192.0.2.2"}
    assert asked["fabric"]["peers"] == ["localhost", "192.0.2.1", "192.0.2.2"]
    seats = [f"{each['node']}{each['gpu']}:{each['sees']}" for each in asked["rehearsal"]["seats"]]
    assert seats == ["a0:0,1", "a1:0,1", "a2:2,3", "a3:2,3", "b1:1,2", "b2:1,2"]


def test_one_machine_has_only_the_rehearsal_and_on_loopback(tmp_path):
    asked = wanted(tmp_path, {"a": [0, 1], "held": [0]}, stages=2)
    assert asked["fabric"] is None
    assert (asked["rehearsal"]["addresses"], asked["rehearsal"]["peers"]) == ({"a": "127.0.0.1"}, ["localhost"])
    assert wanted(tmp_path, {"a": [0, 1]}, stages=2, waive=["rehearsal-failed"])["rehearsal"] is None


def test_a_rehearsal_counts_until_what_it_proved_changes(tmp_path):
    def mark(gpus=(0, 1), stages=2, **changes):
        return wanted(tmp_path, {"a": list(gpus)}, stages, **changes)["rehearsal"]["mark"]

    assert mark() == mark(lease="1h")
    assert len({mark(), mark(stages=1), mark(gpus=(0, 2)), mark(env={"NCCL_P2P_DISABLE": "1"})}) == 4
