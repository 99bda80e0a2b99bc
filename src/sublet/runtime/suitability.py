"""Whether the packages of a lock would work on a node."""

from collections.abc import Iterator

from packaging.version import Version

from sublet.runtime.lock import Lock
from sublet_node.findings import Finding

# Before this release, torch's wheels for Arm have no CUDA, and nothing in their names says so.
FIRST_CUDA_TORCH_ON_ARM = Version("2.11")


def findings(lock: Lock, gpu: bool, glibc: str) -> Iterator[Finding]:
    """`glibc` is the node's release."""
    neediest = max(lock.for_node(gpu), key=lambda each: each.oldest_glibc())
    if Version(glibc).release < (needed := neediest.oldest_glibc()):
        needs = "glibc {}.{}".format(*needed)
        message = f"The C library is glibc {glibc}, and {neediest.name} {neediest.version} in the lock needs {needs}"
        yield Finding("unsupported-node", message, f"Use a node with {needs} or later, or other releases.")
    if gpu and (finding := without_cuda(lock)):
        yield finding
    if gpu and (finding := cpu_only_server(lock)):
        yield finding


def cpu_only_server(lock: Lock) -> Finding | None:
    """A warning, unless the trial itself asks for that build."""
    server = next((each for each in lock.packages if each.name == "llama.cpp" and "-cpu" in each.file), None)
    if not server or any("cpu" in each for each in lock.wanted.get("conda", [])):
        return None
    message = f"conda-forge gave no CUDA build of llama.cpp {server.version}, so it will use no GPU"
    return Finding("slow-build", message, "Use another release, or an image.", stops=False)


def wants_cuda(lock: Lock) -> bool:
    """Unless the trial itself asks for a CPU build of torch, as the lab's does."""
    asked = [*lock.wanted.get("conda", []), *lock.wanted.get("packages", [])]
    return not any("torch" in each and "cpu" in each for each in asked)


def without_cuda(lock: Lock) -> Finding | None:
    torch = next((each for each in lock.packages if each.name in ("torch", "pytorch")), None)
    if torch is None or not wants_cuda(lock):
        return None
    release = Version(torch.version)
    if lock.machine == "aarch64" and torch.kind == "wheel" and not release.local and release < FIRST_CUDA_TORCH_ON_ARM:
        fix = (
            "Use releases that bring torch 2.11 or later, such as vllm 0.20.2 with as_of 2026-06-30, and lock again. "
            "Or name an environment that has a CUDA build in sublet_environment."
        )
    elif "cpu" in torch.file:
        fix = "Take torch from an index that has its CUDA build, and not from runtime.conda. Then lock again."
    else:
        return None
    message = f"On {lock.machine} the runtime resolves to a CPU build of torch {torch.version}, which can use no GPU"
    return Finding("runtime-failed", message, fix)
