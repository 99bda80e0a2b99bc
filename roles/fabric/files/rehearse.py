"""On the trial's GPUs, inside our units: builds kernels, runs one, and passes tensors among all and between pairs."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster import COMPILER_FOLDERS, Failed, Peer, form_group, name_of, report, request
from way import connect, gather, mark, run, whereabouts, workers_on_gpus

# Above the size at which NCCL changes to the protocol that activations take.
TENSOR_VALUES = 4 << 20
TRITON_KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def double(values, SIZE: tl.constexpr):
    places = values + tl.arange(0, SIZE)
    tl.store(places, 2 * tl.load(places))

if __name__ == "__main__":
    from triton.runtime import driver
    driver.active.get_current_target()  # This builds Triton's own C module.
    values = torch.ones(64, device="cuda")
    double[(1,)](values, SIZE=64)
    assert values.sum().item() == 128, "the kernel gave a wrong result"
"""
FIRST_SUM = "import sys, torch; assert torch.ones(8, device=sys.argv[1]).sum().item() == 8"


def child(words: list[str], folder: str | None = None, **variables: str) -> str:
    """A GPU may admit only one process, so the worker takes its own after the last of these has ended."""
    command = [sys.executable, *words]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        telling = (line for line in lines if re.search(r"fatal|error:|not found|cannot find", line))
        raise RuntimeError(re.sub(r"(\S{60})\S{40,}", r"\1...", next(telling, lines[-1])))  # Paths are very long.
    return done.stdout


class Stage(Peer):
    def locate(self) -> tuple[str, str, int | None, int | None]:
        """Its node's address, its GPU, and that GPU's free MiB and major capability. It takes no memory yet."""
        address, self.gpu = whereabouts()
        query = ["nvidia-smi", "--query-gpu=index,memory.free,compute_cap", "--format=csv,noheader,nounits"]
        rows = [row.split(", ") for row in subprocess.run(query, capture_output=True, text=True).stdout.splitlines()]
        cells = next((row[1:] for row in rows if row[0] == self.gpu), ["", ""])
        free, major = (int(whole) if (whole := cell.partition(".")[0]).isdecimal() else None for cell in cells)
        return address, self.gpu, free, major if request["device"] == "cuda" else 12

    def see(self, gpus: str) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus

    def build(self, attends: bool) -> str:
        """FlashInfer names its cache after the GPUs that it sees, so this sees what the worker does."""
        wanted = {"attends": attends, "shapes": request["attention"], "sampler": request["sampler"]}
        remark: str = json.loads(child(["-c", request["builder"], json.dumps(wanted)]).splitlines()[-1])
        return remark

    def wake(self) -> bool:
        """False if a resident leaves no room after all."""
        try:
            child(["-c", FIRST_SUM, request["device"]], CUDA_VISIBLE_DEVICES=self.gpu)
        except RuntimeError as error:
            if request["room_mib"] and ("out of memory" in str(error) or "busy or unavailable" in str(error)):
                return False
            raise
        return True

    def compile(self) -> None:
        """In a new folder of the real cache: that must take executables, and must not have the answer already."""
        os.makedirs(cache := os.environ["TRITON_CACHE_DIR"], exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix=COMPILER_FOLDERS.format(os.getpid())) as folder:
            Path(folder, "kernel.py").write_text(TRITON_KERNEL)
            child(["kernel.py"], folder, TRITON_CACHE_DIR=folder, CUDA_VISIBLE_DEVICES=self.gpu)

    def take_gpu(self) -> None:
        import torch

        if request["device"] == "cuda":
            torch.cuda.set_device(os.environ["CUDA_VISIBLE_DEVICES"].split(",").index(self.gpu))

    def add_up(self, size: int) -> None:
        """Over one communicator of every rank, whose rings and trees no pair uses."""
        import torch

        values = torch.full((TENSOR_VALUES,), 1.0, device=request["device"])
        torch.distributed.all_reduce(values)
        if [float(each) for each in values.unique()] != [size]:
            raise RuntimeError("the sum is wrong")

    def exchange(self, other: int, first: bool) -> None:
        """There and back."""
        import torch

        pattern = torch.arange(TENSOR_VALUES, dtype=torch.int32, device=request["device"])
        received = torch.zeros_like(pattern)
        if first:
            torch.distributed.send(pattern, other)
        torch.distributed.recv(received, other)
        if not first:
            torch.distributed.send(received, other)
        if not torch.equal(received, pattern):
            raise RuntimeError("it arrived changed")


def build_ahead(kinds: dict[tuple[str, int | None], Any]) -> None:
    """It takes no room on a GPU, so it need not wait for the residents."""
    for stage, attends in (("nvcc", True), ("sampler", False)):
        chosen = [(node, actor) for (node, major), actor in kinds.items() if (major in request["nvcc_on"]) == attends]
        if attends or request["sampler"]:
            for node, answer in [(node, actor.build.remote(attends)) for node, actor in chosen]:
                with suppress(Failed):
                    [remark] = gather(
                        stage, "Building FlashInfer's kernels", [(node, answer)], request["build_seconds"]
                    )
                    report["said"] += [f"{node}: {remark}"] * bool(remark)


def rehearse(workers: list[tuple[str, Any]]) -> bool:
    """False if it must wait for the residents to leave."""
    actors = [actor for _, actor in workers]
    places = gather("placement", "Starting a worker", [(node, actor.locate.remote()) for node, actor in workers])
    stages = [(name_of(address), actor) for (address, *_), actor in zip(places, actors)]
    if "seats" not in request:  # Ray shows a worker one GPU, and vLLM then shows it all of the trial's on its node.
        seen = [",".join(sorted((gpu for at, gpu, *_ in places if at == own), key=int)) for own, *_ in places]
        gather("placement", "Starting a worker", [(n, a.see.remote(gpus)) for (n, a), gpus in zip(stages, seen)])
    # GPUs of one kind on one node share their compilers.
    kinds = {(node, major): actor for (node, actor), (*_, major) in zip(stages, places)}
    build_ahead(kinds)
    if any((free or 0) < request["room_mib"] for _, _, free, _ in places):
        return False
    if not all(gather("cuda", "Using its GPU", [(node, actor.wake.remote()) for node, actor in stages])):
        return False
    for each in [(node, actor.compile.remote()) for (node, _), actor in kinds.items()]:
        with suppress(Failed):
            gather("triton", "Compiling and running a kernel with triton", [each])
    gather("cuda", "Using its GPU", [(node, actor.take_gpu.remote()) for node, actor in stages])
    backend = "nccl" if request["device"] == "cuda" else "gloo"
    form_group("nccl", backend, stages)
    names = [f"{node}'s GPU {gpu}" for (node, _), (_, gpu, *_) in zip(stages, places)]
    for one, other in itertools.combinations(range(len(stages)), 2):
        asked = [(stages[a][0], actors[a].exchange.remote(b, a < b)) for a, b in ((one, other), (other, one))]
        gather("nccl", f"Passing a tensor over {backend} between {names[one]} and {names[other]}", asked)
    asked = [(node, actor.add_up.remote(len(stages))) for node, actor in stages]
    gather("nccl", f"An all-reduce over {backend} among all {len(stages)} workers", asked)
    report["said"].append(f"A tensor passed over {backend} between every pair of {len(stages)} workers.")
    return True


def main() -> None:
    scope = json.dumps([request[key] for key in ("gpus", "nvcc_on", "attention", "sampler")])
    if mark().exists() and mark().read_text() == scope:
        return
    connect()
    with workers_on_gpus(Stage) as workers:
        if not rehearse(workers):
            report["said"].append("The GPUs have no room for the rehearsal, so it follows the quiet step.")
        elif not report["failures"]:
            mark().write_text(scope)


run(main, Stage)
