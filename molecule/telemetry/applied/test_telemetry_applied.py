import json

from lab_nodes import is_active, ledger

GPUS = {"node-a": {0, 1}, "node-b": {0}, "node-c": set()}


def test_it_samples_the_host_and_each_lent_gpu_without_root(node):
    assert is_active(node, "sublet-telemetry")
    assert node.check_output("systemctl show --property=User --value sublet-telemetry") not in ("", "root")
    file = node.file(f"/var/lib/sublet/logs/{ledger(node)['loan']['id']}/telemetry.jsonl")
    samples = list(map(json.loads, file.content_string.splitlines()))
    gpus, [*_, host] = ([each for each in samples if each["kind"] == kind] for kind in ("gpu", "host"))
    assert {each["gpu"] for each in gpus} == GPUS[node.name]
    assert all(each["memory_mib"] > 0 and each["power_w"] is None for each in gpus)  # The stand-in has no power.
    assert host["ram_mib"] > 0
    assert host["rx_bytes_s"] is not None
