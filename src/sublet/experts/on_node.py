"""Tracing on a node. The trial's environment has torch and transformers; this package travels with the job."""

import base64
import io
import json
import os
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import sublet_node
from sublet.experts.job import Job
from sublet_node.findings import Refusal

# The node removes HOME when the script ends.
_SCRIPT = """
import base64, json, os, sys
path = os.path.expanduser("~/sublet.zip")
with open(path, "wb") as stream:
    stream.write(base64.b64decode({archive!r}))
sys.path.insert(0, path)
from sublet.experts import on_node
on_node.main(**json.loads(sys.argv[1]))
"""
# The job reaches the node as one argument, and Linux allows 128 KiB for each.
LONGEST_JOB = 100_000


def script() -> str:
    sources = {f"sublet/experts/{file.name}": file for file in Path(__file__).parent.glob("*.py")}
    weights = (f"weights/{name}" for name in ("__init__", "gguf", "safetensors", "structure"))
    for name in ("__init__", "durations", "findings", "reading", "system", *weights):
        sources[f"sublet_node/{name}.py"] = Path(sublet_node.__path__[0], f"{name}.py")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sublet/__init__.py", "")
        for name, file in sources.items():
            archive.writestr(name, file.read_bytes())
    return _SCRIPT.format(archive=base64.b64encode(packed.getvalue()).decode())


def main(folder: str, name: str, job: str) -> None:
    # The residents are running. They come first for the CPU, and last for the kernel's killer.
    os.nice(19)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with_the_session, args=[_ancestors()], daemon=True).start()
    from sublet.experts import tracer

    try:
        trace = tracer.record(Path(folder), name, Job(**json.loads(job)))
        # Job and trace cross Ansible as text: it would template a prompt, and is slow over a million numbers.
        print(json.dumps({"trace": json.dumps(trace), "findings": []}))
    except Refusal as refusal:
        print(json.dumps(refusal.result()))


def _ancestors() -> list[int]:
    line = [os.getppid()]
    with suppress(OSError):
        while line[-1] > 1:
            line.append(int(Path(f"/proc/{line[-1]}/stat").read_text().rpartition(")")[2].split()[1]))
    return line


def _end_with_the_session(ancestors: list[int]) -> None:
    """Ansible leaves a module running when it is interrupted, but sshd's process above it ends."""
    while _ancestors() == ancestors:
        time.sleep(1)
    os._exit(1)
