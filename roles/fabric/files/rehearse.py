"""On the trial's GPUs, inside our units: compiles and runs a kernel, and passes a tensor between every pair."""

import itertools
import json
import os
import shutil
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
CUDA_KERNEL = """
#include <cstdio>
__global__ void answer(int *value) { *value = 42; }
int main() {
  int *there, here = 0;
  cudaError_t error = cudaMalloc(&there, sizeof here);
  if (!error) { answer<<<1, 1>>>(there); error = cudaGetLastError(); }
  if (!error) error = cudaMemcpy(&here, there, sizeof here, cudaMemcpyDeviceToHost);
  if (here != 42) fprintf(stderr, "the kernel did not run: %s\\n", cudaGetErrorString(error));
  return here != 42;
}
"""


class Stage(Peer):
    def locate(self) -> tuple[str, str, int | None]:
        """Its node's address, its GPU, and that GPU's free MiB. It takes none of them yet."""
        address, self.gpu = whereabouts()
        query = ["nvidia-smi", "--query-gpu=index,memory.free", "--format=csv,noheader,nounits"]
        rows = [row.split(", ") for row in subprocess.run(query, capture_output=True, text=True).stdout.splitlines()]
        free = next((int(row[-1]) for row in rows if row[0] == self.gpu and row[-1].isdecimal()), None)
        return address, self.gpu, free

    def wake(self) -> tuple[int, int] | None:
        """Its compute capability, after a first computation. None if a resident leaves no room after all."""
        import torch

        try:
            if request["device"] == "cuda":
                torch.cuda.set_device(os.environ["CUDA_VISIBLE_DEVICES"].split(",").index(self.gpu))
            assert torch.ones(8, device=request["device"]).sum().item() == 8
        except RuntimeError as error:
            if request["room_mib"] and ("out of memory" in str(error) or "busy or unavailable" in str(error)):
                return None
            raise
        major, minor = torch.cuda.get_device_capability() if request["device"] == "cuda" else (12, 0)
        return major, minor

    def compile(self, compiler: str, architecture: str) -> None:
        """In a new folder of the real cache: that must take executables, and must not have the answer already."""
        os.makedirs(cache := os.environ["TRITON_CACHE_DIR"], exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix=COMPILER_FOLDERS.format(os.getpid())) as folder:
            if compiler == "triton":
                Path(folder, "kernel.py").write_text(TRITON_KERNEL)
                commands = [[sys.executable, "kernel.py"]]
            else:
                Path(folder, "kernel.cu").write_text(CUDA_KERNEL)
                nvcc = f"{os.environ['CUDA_HOME']}/bin/nvcc"
                commands = [[nvcc, f"-arch={architecture}", "-o", "kernel", "kernel.cu"], ["./kernel"]]
                if not shutil.which("ninja"):
                    raise RuntimeError("ninja is not on the PATH")
            for command in commands:
                environment = {**os.environ, "TRITON_CACHE_DIR": folder, "CUDA_VISIBLE_DEVICES": self.gpu}
                done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
                if done.returncode:
                    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
                    raise RuntimeError(next((line for line in lines if "fatal" in line), lines[-1]))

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


def rehearse(workers: list[tuple[str, Any]]) -> bool:
    """False if it must wait for the residents to leave."""
    actors = [actor for _, actor in workers]
    places = gather("placement", "Starting a worker", [(node, actor.locate.remote()) for node, actor in workers])
    if any((free or 0) < request["room_mib"] for _, _, free in places):
        return False
    stages = [(name_of(address), actor) for (address, _, _), actor in zip(places, actors)]
    capabilities = gather("cuda", "Using its GPU", [(node, actor.wake.remote()) for node, actor in stages])
    if None in capabilities:
        return False
    # GPUs of one kind on one node share their compilers.
    kinds = {(node, tuple(capability)): actor for (node, actor), capability in zip(stages, capabilities)}
    for compiler in ("triton", "nvcc"):
        asked = [
            (node, actor.compile.remote(compiler, f"sm_{major}{minor}"))
            for (node, (major, minor)), actor in kinds.items()
            if compiler == "triton" or major in request["nvcc_on"]
        ]
        for each in asked:
            with suppress(Failed):
                gather(compiler, f"Compiling and running a kernel with {compiler}", [each])
    backend = "nccl" if request["device"] == "cuda" else "gloo"
    form_group("nccl", backend, stages)
    names = [f"{node}'s GPU {gpu}" for (node, _), (_, gpu, _) in zip(stages, places)]
    for one, other in itertools.combinations(range(len(stages)), 2):
        asked = [(stages[a][0], actors[a].exchange.remote(b, a < b)) for a, b in ((one, other), (other, one))]
        gather("nccl", f"Passing a tensor over {backend} between {names[one]} and {names[other]}", asked)
    report["said"].append(f"A tensor passed over {backend} between every pair of {len(stages)} workers.")
    return True


def main() -> None:
    scope = json.dumps([request["gpus"], request["nvcc_on"]])
    if mark().exists() and mark().read_text() == scope:
        return
    connect()
    with workers_on_gpus(Stage) as workers:
        if not rehearse(workers):
            report["said"].append("The GPUs have no room for the rehearsal, so it follows the quiet step.")
        elif not report["failures"]:
            mark().write_text(scope)


run(main, Stage)
