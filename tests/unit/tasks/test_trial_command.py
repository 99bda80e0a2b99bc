"""`invoke trial.command`, as a user runs it. Each run costs seconds, so each checks several things."""

import shutil

import pytest
from cli import ROOT, invoke, invoke_json, lab_trial

REFERENCE_FLAGS = {
    "--tensor-parallel-size": ["1"],
    "--pipeline-parallel-size": ["3"],
    "--distributed-executor-backend": ["ray"],
    "--gpu-memory-utilization": ["0.92"],
    "--cpu-offload-gb": ["64"],
    "--cpu-offload-params": ["experts"],
    "--max-model-len": ["2048"],
    "--max-num-seqs": ["4"],
    "--max-num-batched-tokens": ["8192"],
    "--kv-cache-dtype": ["fp8"],
    "--language-model-only": [],
    "--enforce-eager": [],
    "--default-chat-template-kwargs": ['{"enable_thinking": false}'],
}
OUR_FLAGS = {"--served-model-name": ["Qwen/Qwen3.5-397B-A17B-FP8"], "--host": ["127.0.0.1"], "--port": ["8000"]}


@pytest.fixture(autouse=True)
def no_node_is_touched(program, sandbox, monkeypatch):
    monkeypatch.setenv("ANSIBLE_SSH_EXECUTABLE", str(program("ssh", f": > {sandbox}/ssh-ran; exit 255")))
    yield
    assert not (sandbox / "ssh-ran").exists()


@pytest.fixture
def inventory(tmp_path):
    return shutil.copytree(ROOT / "inventory/example", tmp_path / "my fleet")


def test_example_inventory_renders_the_reference_trial():
    shown = invoke_json("trial.command", "--inventory", "inventory/example", "--trial", "qwen3.5-397b", LC_ALL="C")
    assert shown["command"][:3] == ["vllm", "serve", "/run/sublet/model"]
    flags = []
    for word in shown["command"][3:]:
        if word.startswith("--"):
            flags.append((word, []))
        else:
            flags[-1][1].append(word)
    assert sorted(flags) == sorted((REFERENCE_FLAGS | OUR_FLAGS).items())
    assert shown["fabric"] == {
        node: {"NCCL_SOCKET_IFNAME": f"={interface}", "GLOO_SOCKET_IFNAME": interface, "NCCL_IB_DISABLE": "1"}
        for node, interface in {"node-a": "enp1s0f0np0", "node-b": "enp33s0np0", "node-c": "enp1s0f0np0"}.items()
    }


def test_mistakes_in_host_variables_are_all_named_with_their_nodes(inventory):
    (inventory / "host_vars/node-a.yml").write_text("sublet_gpus: [0, 1]\nsublet_residnets: []\n")
    (inventory / "host_vars/node-b.yml").write_text("sublet_gpus: 2\n")
    (inventory / "host_vars/node-c.yml").write_text("sublet_env: {HF_TOKEN: hunter2}\n")
    done = invoke("trial.command", "--inventory", inventory, expect=2)
    assert "node-a: sublet_residnets is not a host variable; did you mean sublet_residents?" in done.stderr
    assert "node-b: sublet_gpus lists each GPU's index" in done.stderr
    assert "node-c: sublet_env may not hold HF_TOKEN" in done.stderr
    assert f"Correct {inventory}/host_vars/node-b.yml" in done.stderr
    assert "hunter2" not in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("task", ["trial.preflight", "trial.bringup"])
def test_a_mistake_for_one_node_keeps_every_node_untouched(inventory, task):
    (inventory / "host_vars/node-b.yml").write_text("sublet_gups: [0]\n")
    assert "did you mean sublet_gpus?" in invoke(task, "--inventory", inventory, "--trial", "lab", expect=2).stderr


def test_a_repeated_host_variable_is_refused_with_its_line(inventory):
    (inventory / "host_vars/node-b.yml").write_text("sublet_gpus: [0]\nsublet_gpus: [1]\n")
    done = invoke("trial.command", "--inventory", inventory, expect=2)
    assert "node-b.yml, line 2: sublet_gpus is given twice" in done.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hosts", "[head]\ngpu1 sublet_gpus=[0,1,2]\n"),
        ("hosts.yml", "head:\n  hosts:\n    gpu1: {sublet_gpus: [0, 1, 2]}\n"),
    ],
    ids=["ini", "yaml"],
)
def test_an_inventory_from_a_windows_editor(tmp_path, name, text):
    (folder := tmp_path / "été 2026").joinpath("group_vars").mkdir(parents=True)
    (folder / name).write_text(text, "utf-8-sig", newline="\r\n")
    (folder / "group_vars/all.yml").write_text("sublet_fabric_interface: eth1\n", "utf-8-sig", newline="\r\n")
    shown = invoke_json("trial.command", "--inventory", folder / name, "--trial", "lab")
    assert shown["fabric"]["gpu1"]["GLOO_SOCKET_IFNAME"] == "eth1"


def test_inventory_without_a_head_is_refused_once(inventory):
    hosts = inventory / "hosts.yml"
    hosts.write_text(hosts.read_text().replace("head:", "heads:"))
    done = invoke("trial.command", "--inventory", inventory, expect=2)
    assert done.stderr.count("`head` must hold exactly one node") == 1


def test_bad_trial_is_refused_as_json(tmp_path):
    path = lab_trial(tmp_path, lease="soon")
    shown = invoke_json("trial.command", "--inventory", "inventory/example", "--trial", path, expect=2)
    [finding] = shown["findings"]
    assert (finding["id"], finding["runbook"]) == ("bad-trial", "runbooks/failures/bad-trial.md")
    assert "'soon' is not a duration" in finding["message"]
