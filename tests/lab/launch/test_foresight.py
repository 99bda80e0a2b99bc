"""Failures from the field that can be known before the residents are stopped, and the names of those that cannot."""

import json
import re
from contextlib import contextmanager

import headers
import yaml
from cli import ids, invoke, invoke_json, lab_trial
from lab_nodes import NODES, RESIDENTS, as_server, host, running_residents
from pytest import fixture, mark
from rig import eventually, put

from sublet import lab

pytestmark = mark.lab

OWNERS_RAY = """
mkdir -p "$HOME" && echo '{}' > "$HOME/ray_bootstrap_config.yaml"
/opt/vllm/bin/python -c '
import os, time, ray
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, _temp_dir=os.environ["HOME"])
@ray.remote
class Counter:
    count = 0
    def next(self):
        self.count += 1
        return self.count
counter = Counter.remote()
while True:
    print("count", ray.get(counter.next.remote()), flush=True)
    time.sleep(1)'
"""
WITHOUT_CUDA = ["compiler-missing", "offload-missing"]
HOLDS_A_GPU = """
import ray
ray.init(logging_level="ERROR")
ray.get(ray.util.placement_group([{"GPU": 1}], name="stuck", lifetime="detached").ready())
"""


def resident_runs(nodes):
    """These change if a resident is so much as restarted."""
    show = "systemctl show --property=InvocationID --value"
    return [node.check_output(f"{show} {unit}") for node in nodes for unit in RESIDENTS[node.name]]


@fixture
def undisturbed(prepared, allowed):
    before = resident_runs(map(host, allowed))
    yield
    assert resident_runs(map(host, allowed)) == before


@contextmanager
def changed(node, change, undo):
    node.check_output(change)
    try:
        yield
    finally:
        node.check_output(undo)


def set_host(lent, name, **variables):
    file = lent.inventory / f"host_vars/{name}.yml"
    file.write_text(yaml.safe_dump((yaml.safe_load(file.read_text()) if file.exists() else {}) | variables))


def step(lent, name, **options):
    return lent.json(f"trial.{name}", "--trial", lent.trial, **options)


def message(found, node, id, kind="findings"):
    said = [each["message"] for each in found[kind] if (each["node"], each["id"]) == (node, id)]
    assert len(said) == 1, found
    return said[0]


def engine_that(lent, old, new):
    """The stand-in for vLLM, with one piece of its source replaced."""
    for node in lent.nodes:
        source = node.file("/opt/stand-in/vllm.py").content_string
        assert old in source
        put(node, "/run/stand-in/engine/vllm.py", source.replace(old, new))


ALTERED = {"sublet_env": {"PYTHONPATH": "/run/stand-in/engine:/opt/stand-in"}}


def test_other_releases_of_python_and_ray_are_named_by_node(rig, undisturbed):
    lent = rig()
    lent.trial = lab_trial(lent.folder, runtime={"python": "3.12.3", "ray": "2.51.1", "vllm": "0.19.1"})
    found = step(lent, "preflight")
    assert "python 3.12.13 and not 3.12.3" in message(found, "node-b", "version-mismatch", "warnings")
    assert message(found, "node-a", "version-mismatch", "warnings").endswith("has ray 2.52.1 and not 2.51.1")


@mark.full
def test_ray_and_the_server_share_one_interpreter_whatever_else_is_on_the_path(rig, node_a):
    lent = rig(NODES[:2], sublet_env={"PATH": "/run/stand-in/bin"})
    for node in lent.nodes:
        node.check_output(
            "mkdir /run/stand-in/bin; for n in ray vllm python; do ln -s /bin/false /run/stand-in/bin/$n; done"
        )
    lent.serve()
    program = "readlink /proc/$(systemctl show --property=MainPID --value %s)/exe"
    assert node_a.check_output(program, "sublet-ray") == node_a.check_output(program, "sublet-server")
    assert {as_server(node, "python --version").stdout for node in lent.nodes} == {"Python 3.12.3\n"}


def test_an_address_that_ray_will_not_know_is_refused(rig, undisturbed):
    """One is on the management network, and one is a host name."""
    lent = rig()
    set_host(lent, "node-a", sublet_env={"VLLM_HOST_IP": "10.77.0.11"})
    set_host(lent, "node-b", sublet_env={"VLLM_HOST_IP": "node-b"})
    assert ids(lent.bringup(expect=1)) == [("node-a", "fabric-mismatch"), ("node-b", "fabric-mismatch")]


def test_an_offload_that_vllm_would_refuse_or_ignore_is_refused_first(rig, undisturbed):
    lent = rig()
    set_host(lent, "node-b", sublet_env={"VLLM_USE_V2_MODEL_RUNNER": "1"})
    lent.trial = lab_trial(lent.folder, patches=[], waive=[])
    found = lent.bringup(expect=1)
    assert "hybrid KV cache" in message(found, "node-a", "offload-assertion")
    assert "No parameter is named experts" in message(found, "node-a", "offload-missing")
    assert "never offloads" in message(found, "node-b", "offload-missing")


@mark.full
@mark.on("node-b")
def test_pinned_memory_is_counted_with_its_rounding_and_our_unit_is_capped(rig, node_b, undisturbed):
    """Each layer's largest parameter is just over 256 MiB, and so pins 512."""
    lent = rig(["node-b"])
    ram = int(node_b.check_output("awk '/MemTotal/ {print $2}' /proc/meminfo")) << 10
    layers = int(0.6 * ram / (385 << 20))
    model = headers.write(lent.folder / "model", headers.files(*headers.dense(layers=layers, width=16416)))
    serve = {"pipeline-parallel-size": 1, "cpu-offload-params": ["mlp"], "hf-overrides": None, "dtype": None}
    large = lab_trial(lent.folder, "large", model={"source": str(model)}, serve=serve)
    found = lent.json("trial.bringup", "--yes", "--trial", large, expect=1)
    assert "pinned for" in message(found, "node-b", "ram-short")

    lent.play("lease", "shm", "ray")
    assert ram / 4 < int(node_b.check_output("systemctl show --property=MemoryMax --value sublet-ray")) < ram


@mark.full
@mark.on("node-a")
def test_rays_memory_threshold_is_named_in_advance_and_when_it_kills(rig, undisturbed):
    lent = rig(["node-a"], real=True, sublet_env={"RAY_memory_usage_threshold": 0.001})
    assert {id for _, id in ids(lent.bringup(expect=1))} == {"ram-short"}
    lent.trial = lab_trial(lent.folder, serve={"pipeline-parallel-size": 2}, waive=["ram-short", "offload-missing"])
    lent.play("lease", "shm", "ray")
    set_host(lent, "node-a", sublet_waive=["compiler-missing", "rehearsal-failed"])
    lent.write_trial()
    assert "low on memory" in message(step(lent, "fabric", expect=1), "node-a", "ram-short")


@mark.full
def test_the_fabric_is_proved_on_nodes_that_make_it_hard(rig, node_a, node_b, node_c, undisturbed):
    """Host names resolve to loopback, the default route is elsewhere, /dev/shm is nearly full, and B runs a Ray."""
    put(node_b, "/var/tmp/owners-ray.sh", OWNERS_RAY)
    variables = "-E HOME=/var/tmp/owner -E RAY_USAGE_STATS_ENABLED=0 -E RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE=1"
    start = f"systemd-run --quiet --collect --unit=owners-ray {variables} sh /var/tmp/owners-ray.sh"
    misname = 'cp /etc/hosts /etc/hosts.was && printf "127.0.0.1 localhost\\n127.0.1.1 $(hostname)\\n" > /etc/hosts'
    rename = "cat /etc/hosts.was > /etc/hosts && rm /etc/hosts.was"

    def count():
        log = node_b.check_output("journalctl _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID owners-ray)")
        return int(["0", *re.findall(r"count (\d+)", log)][-1])

    with (
        changed(node_b, start, "systemctl stop owners-ray; rm -rf /var/tmp/owner /var/tmp/owners-ray.sh"),
        changed(node_a, misname, rename),
        changed(node_b, misname, rename),
        changed(node_a, "ip route replace default via 10.77.0.13", "ip route del default"),
        changed(node_c, "head -c 60M /dev/zero > /dev/shm/owners", "rm /dev/shm/owners"),
    ):
        eventually(count)
        lent = rig(real=True)
        assert "in owners-ray.service" in message(step(lent, "preflight"), "node-b", "owners-ray", "warnings")
        lent.play("lease", "shm", "ray")
        assert node_c.check_output("grep -c /dev/shm/plasma /proc/$(pgrep -x raylet)/maps") == "1"

        measured = step(lent, "fabric")["measured"]
        assert (measured["placement"], measured["collective"]) == (["node-a", "node-a", "node-b"], ["node-a", "node-b"])
        link = measured["links"]["node-b"]
        assert link["fabric_bytes"] >= link["object_bytes"] == 64 << 20
        assert "127.0.1.1 node-a" in node_a.file("/etc/hosts").content_string

        assert as_server(node_a, f"python -c '{HOLDS_A_GPU}'").succeeded
        assert "Ray has 2 free" in message(step(lent, "fabric", expect=1), "node-a", "placement-failed")

        lent.invoke("trial.teardown")
        eventually(lambda then=count(): count() > then, 10)  # noqa: B008
        assert node_c.file("/dev/shm/owners").size == 60 << 20


@mark.full
def test_a_worker_on_loopback_fails_the_collective(rig, undisturbed):
    env = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": "/opt/lab/kernels"}
    lent = rig(NODES[:2], real=True, sublet_env=env, fabric_timeout=40)
    assert {id for _, id in ids(lent.bringup(expect=1))} == {"fabric-collective"}
    lent.assert_as_found()


def test_settings_that_the_workers_lack_and_a_firewall_are_found(rig, node_a, node_b, undisturbed):
    lent = rig(NODES[:2])
    lent.play("lease", "shm", "ray", "fabric")
    kept = json.loads(node_a.file("/run/sublet/engine/ray_non_carry_over_env_vars.json").content_string)
    assert {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"} <= set(kept)

    unanswered = "ipproto tcp sport 26379-26899 blackhole"
    with changed(node_b, f"ip rule add {unanswered}", f"ip rule del {unanswered}"):
        found = step(lent, "fabric", expect=1)
    assert "cannot connect to node-b" in message(found, "node-a", "fabric-unreachable")

    set_host(lent, "node-b", sublet_infiniband=True)
    assert ids(step(lent, "fabric", expect=1)) == [("node-b", "fabric-mismatch")]


@mark.full
def test_a_firewall_that_lets_a_real_worker_join_stops_the_bringup(rig, node_b, undisturbed):
    lent = rig(NODES[:2], real=True, ray_cluster_timeout=45)
    unanswered = "ipproto tcp sport 26379-26899 blackhole"
    with changed(node_b, f"ip rule add {unanswered}", f"ip rule del {unanswered}"):
        [finding] = lent.bringup(expect=1)["findings"]
    assert finding["id"] in ("fabric-unreachable", "ray-cluster")
    assert "node-b" in finding["node"] + finding["message"]
    lent.assert_as_found()


@mark.full
def test_the_rehearsal_waits_for_room_names_each_compiler_and_passes_a_tensor(rig, node_a):
    """The lab has no CUDA, so both compilers fail, and the tensors go over Gloo."""
    lent = rig(NODES[:2], real=True, fabric_rehearsal_device="cpu", fabric_rehearsal_room=95000)
    for name in lent.names:
        set_host(lent, name, sublet_waive=["compiler-missing", "fabric-collective", "fabric-slow"])
    # On a CPU, vLLM refuses an FP8 cache beside either of the others.
    lent.write_trial(**{"kv-cache-dtype": "fp8", "enable-chunked-prefill": False, "enable-prefix-caching": False})
    lent.play("lease", "shm", "ray")
    found = lent.json("trial.fabric", "--trial", lent.trial, expect=1)["findings"]
    assert [(each["node"], "TRITON_ATTN" in each["fix"]) for each in found] == [(name, True) for name in lent.names]
    lent.write_trial()
    assert "follows the quiet step" in lent.play("fabric", "patch", "quiet").stdout
    refused = lent.invoke("trial.serve", "--trial", lent.trial, "--json", expect=1)
    found = json.loads(refused.stdout)["findings"]
    assert {each["id"] for each in found} == {"rehearsal-failed"}
    assert [(each["node"], "with triton" in each["message"]) for each in found] == [(name, True) for name in lent.names]
    assert "between every pair of 3 workers" in refused.stderr
    assert node_a.run("systemctl is-active sublet-server").failed


@mark.full
@mark.on("node-b")
def test_nonsense_with_status_200_is_not_served(rig):
    lent = rig(["node-b"], **ALTERED)
    engine_that(lent, "Paris", "!!!!")
    assert ids(lent.bringup(expect=1)) == [("node-b", "wrong-answer")]
    lent.assert_as_found()


@mark.full
@mark.on("node-b")
def test_offload_needs_evidence_and_its_absence_explains_running_out_of_memory(rig):
    lent = rig(["node-b"], **ALTERED)
    lent.trial = lab_trial(lent.folder, serve={"pipeline-parallel-size": 1, "cpu-offload-params": ["mlp"]}, waive=[])
    assert ids(lent.bringup("--keep", expect=1)) == [("node-b", "offload-missing")]

    lent.invoke("trial.stop")
    engine_that(lent, "def main():", 'def main():\n    sys.exit("torch.OutOfMemoryError: CUDA out of memory.")')
    assert "may have ignored the flag" in message(step(lent, "serve", expect=1), "node-b", "gpu-short")

    said = "Total CPU offloaded parameters: 0.3\\nUsing default MoE config. Not found at E=8,N=64.json"
    engine_that(lent, "def main():", f'def main():\n    print("{said}", flush=True)')
    assert "E=8,N=64.json" in message(step(lent, "serve"), "node-b", "moe-untuned", "warnings")


@mark.full
@mark.on("node-b")
def test_auto_offload_and_a_tuned_configuration_reach_the_server_and_leave_with_it(rig, node_b):
    lent = rig(["node-b"])
    (lent.folder / "E=8,N=64,device_name=A_GPU,block_shape=[128,128].json").write_text("{}")
    serve = {"pipeline-parallel-size": 1, "cpu-offload-gb": "auto"}
    lent.trial = lab_trial(lent.folder, serve=serve, moe_configs=".")
    lent.bringup()
    assert "--cpu-offload-gb 0 " in node_b.file("/run/sublet/serve.sh").content_string
    assert node_b.check_output('eval "$(grep TUNED /run/sublet/serve.sh)"; cat "$VLLM_TUNED_CONFIG_FOLDER"/E=*') == "{}"
    assert lent.bringup()["changed"] is False
    lent.invoke("trial.teardown")
    lent.assert_as_found()


def test_a_checked_bringup_changes_nothing(rig, undisturbed):
    lent = rig()
    assert lent.bringup("--check")["changed"] is True
    lent.assert_as_found()


def test_a_newcomer_gets_from_host_names_to_a_passing_preflight(prepared, tmp_path):
    site = ("--inventory", tmp_path / "my sïte")
    invoke("site.init", "--hosts", ",".join(NODES), "--ssh-config", lab.state() / "ssh_config", *site)
    nodes = invoke_json("site.discover", *site)["nodes"]
    proposed = {name: node["proposed"] for name, node in nodes.items()}
    assert [each["sublet_gpus"] for each in proposed.values()] == [[0, 1], [0], []]
    assert [each["sublet_fabric_interface"] for each in proposed.values()] == ["fab0", "ens7f0", "fab0"]
    assert [each["name"] for each in proposed["node-b"]["sublet_residents"]] == ["model-server"]
    assert invoke_json("trial.preflight", *site, "--trial", lab_trial(tmp_path, waive=WITHOUT_CUDA))["findings"] == []
    assert running_residents(host("node-a")) == RESIDENTS["node-a"]
