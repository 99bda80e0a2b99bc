"""The driver, compilers, devices and PCIe links of a made-up GPU node."""

import pytest
from stand_ins import ids

from sublet import trial
from sublet.launch import preflight
from sublet.launch.fleet import Node
from sublet_node import system
from sublet_node.machine import equipment, gpus, hardware

REFERENCE = trial.load(trial.find("qwen3.5-397b"))


@pytest.fixture
def check(sandbox, program, monkeypatch):
    """A node with all that the reference trial needs, until a test takes something away."""
    for name in ("gcc", "g++"):
        program(name, "")
    program("nvcc", "echo Cuda compilation tools, release 12.9, V12.9.86")
    monkeypatch.setattr(equipment, "DEVICES", str(sandbox / "dev"))
    monkeypatch.setattr(system, "as_user", lambda _: {})
    host = {"gpus": [0], "cuda_home": str(sandbox), "env": {}, "user": "sublet", "environment": None}

    def findings(driver="580.65.06", capability="12.0", serve=None, vllm="0.19.1"):
        program("nvidia-smi", f"echo '0, {driver}, 00000000:C1:00.0, {capability}'")
        runtime = REFERENCE.runtime.model_copy(update={"vllm": vllm})
        wanted = REFERENCE.model_copy(update={"serve": REFERENCE.serve | (serve or {}), "runtime": runtime})
        return list(equipment.findings(host, preflight.wanted(wanted, Node("a", host), {}, 0.9, None)))

    return findings


def test_the_driver_must_be_as_new_as_the_runtimes_cuda(check):
    assert check() == check("570.86.10", "9.0") == check("[N/A]") == []
    assert ids(check("470.256.02")) == ids(check("570.86.10", vllm="0.35.0")) == ["driver-old"]


def test_nvcc_is_needed_only_where_vllm_would_take_flashinfer(check, sandbox):
    (sandbox / "bin/nvcc").unlink()
    [finding] = check()
    assert (finding.id, "TRITON_ATTN" in finding.fix) == ("compiler-missing", True)
    assert check(serve={"attention-backend": "TRITON_ATTN"}) == check(serve={"kv-cache-dtype": "auto"}) == []
    assert check(capability="9.0") == []


def test_an_nvcc_too_old_for_the_card_is_named(check, program):
    program("nvcc", "echo Cuda compilation tools, release 12.4, V12.4.131")
    assert "is release 12.4, and these GPUs need 12.8" in check()[0].message


def test_blackwell_needs_the_driver_that_compiles_the_wheels_ptx(check):
    assert check("575.51.03") == []
    for capability in ("10.0", "12.0"):
        assert check("570.86.10", capability)[0].message.endswith("for these GPUs, which needs 575")


def test_gb10_needs_a_later_nvcc_than_its_kin(check, program):
    program("nvcc", "echo Cuda compilation tools, release 12.8, V12.8.93")
    assert check() == []
    assert "is release 12.8, and these GPUs need 12.9" in check(capability="12.1")[0].message


def test_the_sampler_needs_a_fit_nvcc_whenever_there_is_one(check, program, sandbox):
    plain = {"serve": {"kv-cache-dtype": "auto", "attention-backend": "TRITON_ATTN"}}
    program("nvcc", "echo Cuda compilation tools, release 12.4, V12.4.131")
    assert check(**plain) == []
    assert "VLLM_USE_FLASHINFER_SAMPLER" in check(**plain, vllm="0.35.0")[0].fix
    (sandbox / "bin/nvcc").unlink()
    assert check(**plain, vllm="0.35.0") == []


@pytest.mark.parametrize(
    ("row", "stops"),
    [
        ("Default, [N/A]", []),
        ("Default, Disabled", []),
        ("Exclusive_Process, [N/A]", [False]),
        ("Prohibited, [N/A]", [True]),
        ("Default, Enabled", [True]),
    ],
)
def test_compute_modes_and_mig(program, row, stops):
    program("nvidia-smi", f"echo '0, {row}'; echo '1, Prohibited, Enabled'")
    assert [(each.id, each.stops) for each in equipment.unusable_modes({"gpus": [0]})] == [
        ("gpu-mode", s) for s in stops
    ]


def test_triton_needs_a_c_compiler_on_any_card(check, sandbox):
    (sandbox / "bin/gcc").unlink()
    assert "no gcc or clang" in check(capability="8.6", serve={"kv-cache-dtype": "auto"})[0].message


def test_a_device_that_the_serving_user_cannot_open(check, sandbox):
    """A dangling link stands in, since root opens anything."""
    for name in ("nvidiactl", "nvidia0"):
        (sandbox / "dev" / name).touch()
    (sandbox / "dev/nvidia1").symlink_to("closed")
    assert check() == []
    (sandbox / "dev/nvidia-uvm").symlink_to("closed")
    assert ids(check()) == ["serving-user"]


def test_a_card_in_a_narrow_slot(program, tmp_path, monkeypatch):
    program("nvidia-smi", "echo '0, 580.65.06, 00000000:C1:00.0, 12.0'; echo '1, 580.65.06, 00000000:C2:00.0, 12.0'")
    monkeypatch.setattr(equipment, "PCI", str(tmp_path))
    monkeypatch.setattr(hardware, "INTERFACES", str(tmp_path))
    for folder, now in (("0000:c1:00.0", 16), ("0000:c2:00.0", 4), ("fab0/device", 8)):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "current_link_width").write_text(f"{now}\n")
        (tmp_path / folder / "max_link_width").write_text("16\n")
    found = equipment.narrow_links({"gpus": [0, 1], "fabric_interface": "fab0"})
    assert [each.message.partition(",")[0] for each in found] == ["GPU 1 runs at PCIe x4", "fab0 runs at PCIe x8"]


def test_a_driver_that_does_not_know_compute_cap(program):
    program("nvidia-smi", 'case "$1" in *compute_cap*) exit 2;; esac; echo "0, 470.57.02, 00000000:01:00.0"')
    assert gpus.details() == {0: {"driver": "470.57.02", "bus": "0000:01:00.0", "capability": None, "minor": None}}
