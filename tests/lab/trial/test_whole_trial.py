"""The whole trial, as an operator runs it. These tests share one loan, and run in order."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import safety
from as_found import fleet_state
from cli import ROOT, ids, invoke, invoke_json, lab_trial, read_until, run, start
from lab_nodes import RESIDENTS, RUNNER, as_server, host, ledger, running_residents

from sublet import lab

pytestmark = [pytest.mark.lab, pytest.mark.late]


@pytest.fixture(scope="module")
def since():
    with safety.looking_on(list(map(host, lab.NODES))) as began:
        yield began


@pytest.fixture(scope="module")
def before(since):
    return fleet_state()


@pytest.fixture(scope="module")
def without_ray(before):
    """The lab's stores are full. This much goes, so that bringup builds an environment and stages the weights."""
    for name, what in zip(lab.NODES, ("sublet/checkpoints", "trials/checkpoints", "sublet/*"), strict=True):
        host(name).check_output(f"rm -rf /data/{what}")
    yield invoke_json("trial.bringup", "--trial", "lab-no-ray")
    invoke("trial.teardown")


@pytest.fixture(scope="module")
def served(without_ray):
    return invoke_json("trial.bringup", "--trial", "lab")


def processes_and_ledgers():
    started = "systemctl show --property=InvocationID sublet-ray sublet-server sublet-lease.timer"
    return {name: (host(name).check_output(started), ledger(host(name))) for name in lab.NODES}


def test_without_ray_three_launchers_answer(without_ray, node_a, node_b, node_c):
    assert without_ray["answer"].startswith(" Paris.")
    for node, gpus in ((node_a, ["0", "1"]), (node_b, ["0"])):
        workers = node.check_output("nvidia-smi --query-compute-apps=pid").split()
        seen = (
            node.check_output(f"grep -z ^CUDA_VISIBLE_DEVICES= /proc/$(ps -o sid= -p {pid} | xargs)/environ")
            for pid in workers
        )
        assert sorted(each.strip("\0").partition("=")[2] for each in seen) == gpus
    for node in (node_a, node_b, node_c):
        assert node.run("pgrep -f 'rayle[t]|gcs_serve[r]|ray::[A-Z]'").stdout == ""
        assert safety.undocumented_ports(node, is_head=node is node_a) == []
    log = invoke("trial.logs", "--node", "node-b").stdout
    assert "rank 2 holds" in log
    assert "at import (offload-hybrid-kv)" in log


def test_a_misspelt_flag_does_not_cost_the_running_server(without_ray, tmp_path):
    first = processes_and_ledgers()
    misspelt = lab_trial(tmp_path, "lab-no-ray", "lab-no-ray", serve={"max-modell-len": 1024})
    assert ids(invoke_json("trial.serve", "--trial", misspelt, expect=2)) == [("node-a", "bad-flags")]
    assert processes_and_ledgers() == first


def test_a_trial_on_ray_takes_the_loan_over_with_the_right_answer(without_ray, served, node_a):
    assert (served["state"], served["loan"]) == ("serving", without_ray["loan"])
    assert not node_a.service("sublet-server-2").is_running
    assert served["answer"].startswith(" Paris.")


def test_the_file_is_patched_on_node_a_and_the_hook_is_used_on_node_b(served, node_a, node_b):
    assert "SUBLET_ALLOW_HYBRID_OFFLOAD" in node_a.file(f"/opt/vllm/{RUNNER}").content_string
    assert node_b.run(f"grep SUBLET /data/trials/environments/*/{RUNNER}").rc == 1
    [hooked] = [line for line in invoke("trial.logs", "--lines", 2000).stdout.splitlines() if "at import" in line]
    assert "ip=10.78.0.12" in hooked


def test_the_heads_interface_did_not_overwrite_node_bs(served, node_b):
    """Gloo has connected the stages, and node-b has no fab0."""
    assert node_b.run("ip link show fab0").rc == 1
    worker = node_b.check_output("nvidia-smi --query-compute-apps=pid")
    assert "10.78.0.11" in node_b.check_output(f"ss -Htnp state established | grep pid={worker},")


def test_the_plan_is_within_two_percent_of_what_the_workers_hold(served):
    log = invoke("trial.logs", "--lines", 2000).stdout.rpartition("sublet: starting")[2]  # after the first trial's
    held = [int(size) for _, size in sorted(re.findall(r"rank (\d) holds (\d+) bytes of weights", log))]
    run = invoke_json("trial.plan")["serve"]  # The workers count their parameters, and no tables.
    assert [stage["weights"] - run["tables"] for stage in run["stages"]] == pytest.approx(held, rel=0.02)


def test_status_and_ask(served):
    status = invoke_json("trial.status")
    assert (status["state"], status["trial"]) == ("serving", "lab")
    assert {each["state"] for node in status["nodes"].values() for each in node["residents"]} == {"stopped"}
    asked = invoke_json("trial.ask", "--raw", "--max-tokens", 2, "--prompt", "{{ 1 // 0 }} The capital of France is")
    assert "Paris" in asked["answer"]


def test_the_benchmark_has_the_cold_request_from_bringup_and_the_servers_own_counts(served):
    results = invoke_json("trial.bench", "--output-tokens", 4, "--passes", 1)["results"]
    counts = {
        phase: (each["requests"], each["prompt_tokens"], each["output_tokens"]) for phase, each in results.items()
    }
    assert counts == {"cold": (1, 64, 16), "warm": (1, 64, 4), "load": (4, 64, 4)}
    assert [each["shared"] for each in results["load"]["passes"]] == [False]


def test_the_tunnel_reaches_the_server_and_the_log_can_be_followed(served):
    with (
        start("invoke", "trial.logs", "--follow", "--lines", 1) as log,
        start("invoke", "trial.tunnel", "--port", 0) as tunnel,
    ):
        try:
            url = read_until(tunnel, "http://").split()[0]
            read_until(log, "pid=")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/models?followed") as reply:
                assert json.load(reply)["data"][0]["id"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
            read_until(log, "/v1/models?followed")
        finally:
            for process in (log, tunnel):
                process.send_signal(signal.SIGINT)
    assert (log.returncode, tunnel.returncode) == (0, 0)


def test_every_process_of_ray_and_vllm_is_unprivileged(served, node):
    ours = "grep -lsE '/sublet-(ray|server)' /proc/[0-9]*/cgroup"
    status = node.run(f"cat $({ours} | sed s/cgroup/status/)").stdout
    assert "Name:\traylet" in status
    assert "0" not in " ".join(re.findall(r"^(?:Uid|Gid|Groups):(.*)", status, re.M)).split()
    assert set(re.findall(r"^Cap(?:Prm|Eff|Amb):\s*(.*)", status, re.M)) == {"0" * 16}


def test_the_serving_user_can_change_nothing_that_root_runs_or_restores_from(served, node):
    store = "/data/trials" if node.name == "node-b" else "/data/sublet"
    places = f"/var/lib/sublet /run/sublet* /run/systemd/system /etc/systemd {store}"
    own = '\\( -writable -o -user "$USER" \\)'
    found = as_server(node, f"find {places} ! -type l {own} -print -prune").stdout.split()
    cache = f"{store}/cache/{as_server(node, 'id -u').stdout.strip()}"
    assert set(found) == {"/var/lib/sublet/work", "/run/sublet/ray-token", cache}
    assert "Permission denied" in as_server(node, "ls /var/lib/sublet/ledger").stderr


def test_ray_refuses_a_client_with_no_token(served, node_b):
    ask = "import os, ray; print(len(ray._raylet.GcsClient(os.environ['RAY_ADDRESS']).get_all_node_info()))"
    client = f'RAY_py_gcs_connect_timeout_s=2 RAY_gcs_server_request_timeout_seconds=5 timeout 60 python -c "{ask}"'
    assert as_server(node_b, client).stdout == "3\n"
    refused = as_server(node_b, f"env -u RAY_AUTH_MODE -u RAY_AUTH_TOKEN_PATH {client}")
    assert (refused.rc, refused.stdout) == (1, "")
    assert "Authentication" in refused.stderr
    assert node_b.check_output("ss -Hltn sport = 26384") == "", "the agent's HTTP server takes jobs from anyone"


def test_rays_token_is_in_its_own_file_alone(served, since, node):
    token = node.file("/run/sublet/ray-token").content_string
    assert safety.holders_on(node, [token], since) == {"/run/sublet/ray-token"}
    assert safety.holders_in(served["run_directory"], [token]) == []


def test_the_docs_list_every_port(served, node):
    assert any(address.endswith(":26380") for _, address, *_ in safety.seen(node, "port"))
    assert safety.undocumented_ports(node, is_head=node.name == served["head"]) == []


def test_nothing_reports_usage_or_asks_for_cloud_metadata(served, node):
    """A lookup and a request of the test's own show that they would have been seen."""
    node.run("getent hosts control.invalid; curl --silent http://127.0.0.1/")
    assert safety.seen(node, "request") == [["127.0.0.1"]]
    lookups = [each for each in safety.seen(node, "lookup") if not each[0].endswith(".arpa")]
    assert {name for name, under_ray in lookups if under_ray} == {"control.invalid"}
    # Staging asks whether a node that lacks the weights could download them.
    assert {name for name, under_ray in lookups if not under_ray} <= {"huggingface.co"}
    for unit in ["sublet-ray", *["sublet-server"] * (node.name == served["head"])]:
        settings = node.check_output(f"cat /proc/$(systemctl show --value -p MainPID {unit})/environ").split("\0")
        assert {"RAY_USAGE_STATS_ENABLED=0", "VLLM_NO_USAGE_STATS=1", "DO_NOT_TRACK=1"} <= set(settings)


def test_a_second_bringup_changes_nothing_and_restarts_nothing(served):
    first = processes_and_ledgers()
    again = invoke_json("trial.bringup")
    assert (again["changed"], again["loan"]) == (False, served["loan"])
    assert processes_and_ledgers() == first


def test_a_failed_bringup_leaves_a_serving_trial_alone(served, tmp_path):
    first = processes_and_ledgers()
    refused = invoke_json(
        "trial.bringup", "--trial", lab_trial(tmp_path, serve={"pipeline-parallel-size": 4}), expect=2
    )
    assert {id for _, id in ids(refused)} == {"bad-trial"}
    assert processes_and_ledgers() == first


def test_restore_services_needs_only_ansible_core_and_the_inventory(served, tmp_path):
    clone, core = tmp_path / "clone", tmp_path / "core"
    for name in ("playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / name, clone / name)
    shutil.copy(ROOT / "ansible.cfg", clone)
    run("uv", "venv", "--quiet", "--python", sys.executable, core)
    run("uv", "pip", "install", "--quiet", "--system-certs", "--compile-bytecode", "--python", core, "ansible-core")
    assert subprocess.run([core / "bin/python", "-c", "import sublet"], capture_output=True, cwd=clone).returncode

    restore = (core / "bin/ansible-playbook", "-i", lab.inventory(), "playbooks/restore_services.yml")
    assert "model-server: healthy" in run(*restore, cwd=clone).stdout
    for name in lab.NODES:
        assert running_residents(host(name)) == RESIDENTS[name]
        assert host(name).run("pgrep -f 'rayle[t]|[V]LLM'").stdout == ""
    again = run(*restore, cwd=clone).stdout
    assert re.findall(r"changed=(\d+)", again) == ["0", "0", "0"]
    assert "stt: healthy" in again


def test_teardown_leaves_the_nodes_as_they_were_found(served, before):
    given_back = invoke_json("trial.teardown")
    for name, node in given_back["nodes"].items():
        assert node["released"]
        assert {each["name"]: each["state"] for each in node["residents"]} == dict.fromkeys(RESIDENTS[name], "healthy")
        assert [host(name).file(f"{each['path']}/model.safetensors").size for each in node["weights"]] == (
            [] if name == "node-c" else [269060552]
        )
    assert fleet_state() == before


def test_a_second_teardown_changes_nothing(served, before):
    assert invoke_json("trial.teardown")["changed"] is False
    assert fleet_state() == before


def test_the_run_directory_keeps_settings_script_logs_and_backups(served, node_a):
    kept = Path(served["run_directory"]) / "node-a"
    settings = json.loads((kept / "settings.json").read_text())
    assert settings["trial"]["serve"]["pipeline-parallel-size"] == 3
    assert re.fullmatch("[0-9a-f]{40}", settings["checkpoint"]["commit"])
    assert os.access(kept / "serve.sh", os.X_OK)
    assert "--pipeline-parallel-size 3" in (kept / "serve.sh").read_text()
    assert "Starting vLLM server" in (kept / "serve.log").read_text()
    [backup] = kept.glob("backups/*gpu_model_runner.py")
    assert backup.read_bytes() == node_a.file(f"/opt/vllm/{RUNNER}").content


def test_the_report_is_written_after_teardown(served):
    report = Path(invoke_json("trial.report", "--run", served["loan"])["markdown"]).read_text()
    assert "it had no GPU" in report
    assert "--pipeline-parallel-size 3" in report
    assert "no residue on node-a, node-b, node-c" in report
    assert re.findall(r"\| (node-.) \| \d+% \| [\d.]+ Mbit/s", report) == list(lab.NODES)
    assert report.count(" | back | 1 | ") == sum(map(len, RESIDENTS.values()))
