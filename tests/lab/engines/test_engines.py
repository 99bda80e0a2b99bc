"""Switching engines within a loan, on stand-ins; and the samples' flags, read by the real packages' parsers."""

import json
from pathlib import Path

import pytest
import yaml
from cli import ROOT, ids, invoke_json, lab_trial
from lab_nodes import NODES, RESIDENTS, RUNNER, is_active, ledger, running_residents
from rig import ON_NODE, eventually, put

from sublet import trial
from sublet.runtime import lock
from sublet_node import files

pytestmark = [pytest.mark.lab, pytest.mark.full]

KEY = "c0ffee" * 8
# Each sample's own engine, over a CPU build of PyTorch and without what only a GPU needs.
ON_CPU = {
    "qwen3.5-397b-kt": {
        "conda": ["pytorch ==2.9.1 cpu_generic*", "torchvision"],
        "packages": ["triton==3.5.1", "dill"],
        "without": """torch torchaudio torchvision torchcodec torchao kt-kernel ktransformers flashinfer-python
            flashinfer-cubin nvidia-cutlass-dsl quack-kernels tilelang cuda-python datasets modelscope av decord2 timm
            torch-memory-saver py-spy""".split(),  # noqa: SIM905
    },
    "qwen3.5-397b-current": {
        "conda": ["pytorch >=2.13 cpu_generic*", "torchvision"],
        "without": """torch torchaudio torchvision torchcodec pynvvideocodec flashinfer-python tilelang
            nvidia-cudnn-frontend nvidia-cutlass-dsl quack-kernels tokenspeed-mla humming-kernels instanttensor
            fastsafetensors""".split(),  # noqa: SIM905
    },
}


def sample(name):
    return yaml.safe_load((ROOT / f"trials/{name}.yml").read_text())


@pytest.fixture
def fallback(prepared, tmp_path, node_a):
    """The sample's flags on the lab's model. Its lock holds only Python, so the stand-in is the engine."""
    put(node_a, "/opt/stand-in/sglang/__init__.py", (ON_NODE / "sglang.py").read_text())
    put(node_a, "/opt/stand-in/sglang/launch_server.py", "import sglang\nif __name__ == '__main__': sglang.main()\n")
    (tmp_path / "key").write_text(KEY)
    keys = sample("qwen3.5-397b-kt")
    path = lab_trial(tmp_path, "fallback", engine="sglang-kt", patches=[], api_key_file="key")
    runtime = keys["runtime"] | {"lock": "python.json"}
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"runtime": runtime, "serve": keys["serve"]}))
    wanted, whole = trial.load(path).runtime.wanted(), lock.obtain(trial.load(trial.find("lab")).runtime, "x86_64")
    python = [each for each in whole.for_node(gpu=False) if each.kind != "wheel"]
    lock.Lock(wanted=wanted, machine="x86_64", packages=python).write(tmp_path / "python.json")
    yield path
    record = f"/data/sublet/runtimes/{files.fingerprint(wanted)}.json"
    if node_a.file(record).exists:
        found = json.loads(node_a.file(record).content_string)
        node_a.check_output("rm %s", record)
        if not found["adopted"]:  # The owner's environment has this lock's Python, and later tests need it.
            node_a.check_output("rm -r %s", found["path"])


def watches(node):
    """Those whose failure ends the loan."""
    checked = [e for e in ledger(node)["entries"] if "check" in e]
    return sorted(e["name"] for e in checked if (e["kind"], e["status"]) == ("watch", "open"))


def invocation(node):
    return node.check_output("systemctl show --property=InvocationID sublet-server")


def test_a_loan_goes_to_the_fallback_and_back_with_the_residents_stopped_once(fallback, rig, node_a, node_b):
    lent = rig(NODES[:2], sublet_grace="1s")
    loan = lent.bringup()["loan"]
    lent.invoke("trial.prepare", "--trial", fallback)

    assert lent.json("trial.bringup", "--yes", "--trial", fallback)["loan"] == loan
    assert not any(is_active(node, "sublet-ray") or running_residents(node) for node in lent.nodes)
    assert "SUBLET_ALLOW" not in node_a.file(f"/opt/vllm/{RUNNER}").content_string
    assert not node_b.file("/run/sublet/hook").exists
    assert (watches(node_a), watches(node_b)) == (["the server", "the server's worker"], ["the head"])
    assert "MemoryMax=" in node_a.file("/run/systemd/system/sublet-server.service").content_string
    assert KEY not in node_a.check_output("ps -eww -o args; cat /var/lib/sublet/logs/%s/* /run/sublet/*.sh", loan)
    assert node_a.check_output("curl -so /dev/null -w %s -d {} 127.0.0.1:8000/v1/completions", "%{http_code}") == "401"
    for node in lent.nodes:
        lent.tick(node)
    status = lent.json("trial.status")
    assert (status["state"], status["trial"]) == ("serving", "fallback")
    assert [node["loan"]["trouble"] for node in status["nodes"].values()] == [None, None]

    started = invocation(node_a)
    lent.json("trial.bringup", "--yes")
    assert invocation(node_a) == started
    assert "Paris" in lent.json("trial.ask", "--raw", "--prompt", "France?")["answer"]
    assert "server_args=" in lent.invoke("trial.logs").stdout
    assert set(lent.json("trial.bench", "--output-tokens", 8)["results"]) == {"cold", "warm", "load"}

    assert lent.bringup()["loan"] == loan
    assert not is_active(node_a, "sublet-beacon")
    assert "MemoryMax=" not in node_a.file("/run/systemd/system/sublet-server.service").content_string
    run = lent.json("trial.teardown")["run_directory"]
    lent.assert_as_found()
    report = Path(invoke_json("trial.report", "--run", run)["markdown"]).read_text()
    assert report.count(" | back | 1 | ") == 8


def test_the_fallback_alone_stops_only_the_heads_residents_and_the_others_follow_the_head(
    fallback, rig, node_a, node_b
):
    lent = rig(NODES[:2], sublet_grace="1s")
    lent.json("trial.bringup", "--yes", "--trial", fallback)
    assert (running_residents(node_a), running_residents(node_b)) == ([], RESIDENTS["node-b"])
    node_a.check_output("systemctl kill --signal=KILL sublet-server")
    eventually(lambda: not is_active(node_a, "sublet-server"))
    lent.wait_until_given_back()
    assert lent.told() == {"node-a": ["server-lost"], "node-b": ["peer-lost"]}
    lent.assert_as_found()


@pytest.mark.parametrize("name", ON_CPU)
@pytest.mark.on("node-a")
def test_the_engines_own_parser_takes_the_sample_and_refuses_a_misspelt_flag(name, rig, tmp_path, node_a):
    lent = rig(NODES[:1], real=True, sublet_store="/data/parsers", sublet_env={"VLLM_TARGET_DEVICE": "cpu"})
    (lent.inventory / "host_vars/node-a.yml").write_text("sublet_gpus: [0, 1, 2]\n")
    keys, path = sample(name), tmp_path / "on-cpu.yml"
    keys["runtime"] |= {**ON_CPU[name], "lock": None}
    # Both runs are parsed, so one import of the engine shows that only the second is refused.
    path.write_text(yaml.safe_dump(keys | {"smoke": {"serve": {"no-such-flag": 1}}}))
    try:
        refused = lent.json("trial.runtime", "--trial", path, expect=2)
        assert ids(refused) == [("node-a", "bad-flags")]
        assert refused["findings"][0]["message"].endswith("flags: unrecognized arguments: --no-such-flag 1")
        if (loaded := trial.load(path)).engine == "sglang-kt":
            launcher = loaded.runtime.engine.command({}, has_key=True)[2]
            python = "cd /tmp && runuser -u nobody -- env HOME=/tmp /data/parsers/environments/*/bin/python -B -c %s %s"
            said = node_a.check_output(python, (ON_NODE / "sglang_guard.py").read_text(), launcher)
            [found] = (json.loads(line) for line in said.splitlines() if line.startswith("{"))
            assert found == {"health": 200, "no key": 401, "wrong key": 401, "key": 400, "told the key": False}
    finally:
        node_a.check_output("rm -rf /data/parsers")
