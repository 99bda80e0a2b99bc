"""Shows a worker in the stand-in GPU listing for as long as it lives."""

import os
from pathlib import Path

HELD_MIB = 90000


def hold(gpu: str) -> None:
    Path(f"/run/lab-gpu/{os.getpid()}").write_text(f"{gpu} {HELD_MIB}")


def visible(local_rank: int) -> str:
    """By the node's index. A container counts from 0 among those that the stand-ins for NVIDIA's toolkit gave it."""
    gpu = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[local_rank]
    if "LAB_IMAGE" not in os.environ:
        return gpu
    by_cdi = sorted(name.removeprefix("LAB_GPU_") for name in os.environ if name.startswith("LAB_GPU_"))
    by_hook = [each for each in os.environ["NVIDIA_VISIBLE_DEVICES"].split(",") if each.isdecimal()]
    return (by_cdi or by_hook)[int(gpu)]
