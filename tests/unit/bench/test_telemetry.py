"""The sampler, and its samples set against the requests."""

import importlib.util
import json
import time

import made_run
import pytest
from cli import ROOT

from sublet.measure import bottleneck, runs, telemetry


@pytest.fixture
def sample():
    spec = importlib.util.spec_from_file_location("sample", ROOT / "roles/telemetry/files/sample.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_only_lent_gpus_are_sampled_and_what_the_driver_lacks_is_null(sample, program, monkeypatch, capsys):
    rows = (f"{n}, [N/A], 512, 97887, 71.5, [Not Supported], 40, 5, 5, 8, 16, GPU-{n}, Big, Max-Q" for n in (0, 1))
    listing = program("nvidia-smi", "".join(f"echo '{row}'\n" for row in rows) + "echo GPU is lost; exit 15")
    monkeypatch.setenv("PATH", str(listing.parent))
    gpus = sample.Gpus({1})
    gpus.keep_running()
    gpus.process.wait()
    gpus.relay_until(time.monotonic() + 0.3)
    gpus.keep_running()
    found, problem = map(json.loads, capsys.readouterr().out.splitlines())
    assert (found["gpu"], found["name"], found["power_w"], found["pcie_lanes"]) == (1, "Big, Max-Q", 71.5, 8)
    assert found["busy_pct"] is found["power_limit_w"] is None
    assert problem["message"] == "nvidia-smi ended with status 15: GPU is lost"


def test_fabric_bytes_are_rates_and_a_counter_that_was_reset_gives_none(sample, tmp_path, monkeypatch):
    def counters(**values):
        for name, value in values.items():
            (tmp_path / "fab0/statistics" / name).write_text(f"{value}\n")

    (tmp_path / "fab0/statistics").mkdir(parents=True)
    (tmp_path / "fab0/speed").write_text("-1\n")
    monkeypatch.setattr(sample, "INTERFACES", tmp_path)
    monkeypatch.setattr(sample.time, "monotonic", iter([10, 12]).__next__)
    counters(rx_bytes=1000, tx_bytes=1000)
    host = sample.Host("fab0")
    counters(rx_bytes=5000, tx_bytes=0)
    found = host.sample()
    monkeypatch.undo()
    assert found["rx_bytes_s"] == 2000
    assert found["tx_bytes_s"] is found["rdma_rx_bytes_s"] is found["link_mbit"] is None


def seen(folder, **options):
    chief = runs.Run(made_run.write(folder, **options)).chief
    return chief, telemetry.of(chief)


def test_a_node_whose_clock_is_an_hour_ahead_is_aligned_with_the_requests(tmp_path):
    _, found = seen(tmp_path, gpu={"power_w": None})
    assert [(each.mean("busy_pct"), len(each.loaded)) for each in found.gpus] == [(50, 40), (50, 40)]
    assert [each.cost_pct for each in found.hosts] == pytest.approx([0.5, 0.5])
    assert found.missing() == ["GPU power on node-a, node-b"]


@pytest.mark.parametrize(
    ("run", "verdict", "evidence"),
    [
        ({}, "Pipeline stages waiting", "GPU busy: node-a GPU 0 50%, node-b GPU 0 50%."),
        ({"pcie_ceiling": 20}, "Reading offloaded weights", "11.00 tokens/s (measured), 55% of the 20.00"),
        ({"host": {"link_mbit": 20}}, "The fabric", "node-b 80%"),
        ({"gpu": {"power_w": 590, "pcie_lanes": 8}}, "A GPU's power limit", "Gen 5 x8, of Gen 5 x16"),
        ({"gpu": {"busy_pct": 97}}, "The GPUs' own work", "97%"),
        ({"serve": {"max-num-seqs": 1}}, "The limit on sequences", "3 of the streams had to wait"),
        ({"gpu": {"busy_pct": None}}, "Not known", "CPU: node-a 10%"),
        ({"head_gpu": "Lab stand-in GPU", "host": {"cpu_pct": 99}, "pcie_ceiling": 20}, "The lab's CPUs", "99%"),
    ],
)
def test_the_likely_bottleneck(tmp_path, run, verdict, evidence):
    said, reasons = bottleneck.of(*seen(tmp_path, **run))
    assert said.startswith(verdict)
    assert evidence in " ".join(reasons)
