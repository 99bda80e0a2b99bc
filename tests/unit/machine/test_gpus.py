"""The listings are our own, written after the formats in public nvidia-smi captures. None is a capture."""

import pytest

from sublet_node import system
from sublet_node.ledger import checks
from sublet_node.machine import gpus

LISTING = """\
0, GPU-aaaa, 97887, 96120, NVIDIA RTX PRO 6000 Blackwell Workstation Edition
1, GPU-bbbb, 97887, 20480, NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition
2, GPU-cccc, [N/A], [N/A], NVIDIA H100 80GB HBM3
WARNING: infoROM is corrupted at gpu 0000:01:00.0
WARNING: a line, that has, as many, commas, as a row"""
MISSING = ("[N/A]", "N/A", "[Not Supported]", "[Insufficient Permissions]", "[Unknown Error]", "[GPU is lost]", "")
APPS = """\
GPU-aaaa, 1200, 300, /usr/bin/gnome-shell
GPU-bbbb, 4242, 76000, python serve.py --voices a,b
GPU-bbbb, 4243, [N/A], [Not Found]"""


@pytest.fixture
def driver(program):
    def install(listing=LISTING, apps=APPS):
        program("nvidia-smi", f'case "$1" in --query-gpu=*) echo "{listing}";; *) echo "{apps}";; esac')

    return install


def test_listing_reads_the_drivers_table(driver):
    driver()
    found = gpus.listing()
    assert {index: (gpu["total_mib"], gpu["free_mib"]) for index, gpu in found.items()} == {
        0: (97887, 96120),
        1: (97887, 20480),
        2: (None, None),
    }
    assert found[2]["name"] == "NVIDIA H100 80GB HBM3"


def test_desktops_gpu_is_ready_when_the_share_is_free(driver):
    driver()
    assert gpus.shortage([0], 0.92) is None
    assert "gnome-shell" in gpus.shortage([0], 0.99)


def test_busy_gpu_is_reported_with_its_own_holders(driver):
    driver()
    short = gpus.shortage([0, 1], 0.92)
    assert short.startswith("GPU 1 has 20480 MiB free of the 90056 needed")
    assert "python serve.py --voices a,b (pid 4242, 76000 MiB)" in short
    assert "pid 4243" in short
    assert "gnome-shell" not in short


def test_holder_that_the_driver_does_not_list(driver):
    driver(apps="")
    assert gpus.shortage([1], 0.92).endswith("no listed process")


def test_gpu_that_reports_no_memory_is_not_waited_for(driver):
    driver()
    assert gpus.shortage([2], 0.92) is None


def test_unlisted_gpu(driver):
    driver()
    assert gpus.shortage([3], 0.92) == "GPU 3 is not listed"


def test_missing_or_broken_driver_is_a_problem_in_its_own_words(program):
    check = {"gpus_free": [0], "share": 0.9}
    assert checks.problem(check).startswith("nvidia-smi:")
    program("nvidia-smi", "echo Failed to initialize NVML: Driver/library version mismatch; exit 18")
    assert "version mismatch" in checks.problem(check)


@pytest.mark.parametrize("missing", MISSING)
def test_every_way_of_giving_no_figure(driver, missing):
    driver(f"0, GPU-aaaa, {missing}, {missing}, NVIDIA H200\r", f"GPU-aaaa, 7, {missing}, python\r")
    unknown = {"uuid": "GPU-aaaa", "total_mib": None, "free_mib": None, "name": "NVIDIA H200", "unified": False}
    assert gpus.listing() == {0: unknown}
    assert gpus.processes() == [{"gpu": 0, "pid": 7, "mib": None, "name": "python"}]
    driver(f"0, {missing}, {missing}\n1, 5, 16", f"GPU-aaaa, {missing}, {missing}, {missing}")
    assert gpus.links() == {
        0: {"pcie_generation": None, "pcie_lanes": None},
        1: {"pcie_generation": 5, "pcie_lanes": 16},
    }
    assert gpus.processes() == []


@pytest.mark.parametrize("row", ["GPU-cccc, [N/A], [N/A], NVIDIA GB10", "[N/A], [N/A], [N/A], Orin (nvgpu)"])
def test_unified_memory_is_the_nodes_ram(driver, monkeypatch, row):
    monkeypatch.setattr(system, "total_ram", lambda: 120 << 30)
    monkeypatch.setattr(system, "available_ram", lambda: 90 << 30)
    driver(f"0, {row}", f"{row.partition(',')[0]}, 9, 19135, python")
    [gpu] = gpus.listing().values()
    assert (gpu["unified"], gpu["total_mib"], gpu["free_mib"]) == (True, 120 << 10, 90 << 10)
    assert gpus.shortage([0], 0.7) is None
    assert gpus.shortage([0], 0.9) == "GPU 0 has 92160 MiB free of the 110592 needed, held by python (pid 9, 19135 MiB)"


LOST = "echo Unable to determine the device handle for GPU0000:02:00.0: Unknown Error"


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo Failed to initialize NVML: Driver/library version mismatch; exit 18", None),
        (f"{LOST}; exit 255", "no worker of the trial is on GPU 0"),
        (
            f'{LOST}; case "$1" in --query-gpu=*) echo 0, GPU-a, 9, 9, X;; *) echo GPU-a, 7, 1, python;; esac; exit 15',
            "no worker of the trial is on GPU 1",
        ),
    ],
)
def test_a_lost_gpu_is_not_taken_for_an_upgraded_driver(program, monkeypatch, script, problem):
    program("nvidia-smi", script)
    monkeypatch.setattr(system, "group_of_process", lambda _: 991)
    assert checks.problem({"gpus_held": [0, 1], "group": 991}) == problem
