"""llama.cpp's server, which serves GGUF on the head, with the experts that do not fit on its CPUs. Read from 9222."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sublet.engines import Engine, Flags, serve_flags
from sublet.launch.launch import Launch, Process
from sublet_node import layout
from sublet_node.weights import gguf

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet
    from sublet.trial import Trial

PROGRAM = "llama-server"
# Its own images have no Python, and keep the program in /app.
_FIND = f"""#!/bin/sh
PATH=$PATH:/app
command -v {PROGRAM} > /dev/null || {{ echo "There is no {PROGRAM} on the PATH or in /app" >&2; exit 1; }}
"""
_DESCRIBE = rf"""{_FIND}
printf '{{"versions": {{}}, "folders": {{}}, "packages": {{}}, "variables": {{"PATH": "%s"}}}}\n' "$PATH"
"""
# It reads its flags in order, and ends at --version.
_FLAG_CHECK = rf"""{_FIND}
{PROGRAM} --version > /dev/null || exit
errors=
for command; do
  said=$(eval "$command --version" 2>&1) && continue
  said=$(printf '%s\n' "$said" | grep -i -m 1 error | tr -d '[:cntrl:]' | sed 's/["\\]/\\&/g')
  errors="$errors${{errors:+, }}\"$said\""
done
printf '{{"errors": [%s]}}\n' "$errors"
"""
_ON_OR_OFF = ("flash-attn", "fit", "reasoning", "log-colors")
# The switches that have a --no- form. Any other is off unless it is given.
_TWO_WAY = """mmap direct-io kv-offload repack op-offload perf escape warmup cont-batching kv-unified context-shift
cache-prompt cache-idle-slots slots jinja webui ui mmproj-auto mmproj-offload prefill-assistant log-prefix
log-timestamps""".split()  # noqa: SIM905
_REFUSED = {
    "rpc": "it has no authentication, and serves on when a worker is absent",
    **dict.fromkeys(("hf-repo", "hf-file", "model-url", "docker-repo"), "give the model as model.source"),
    **dict.fromkeys(("models-dir", "models-preset"), "a trial serves one model"),
    "api-key-file": "name it with api_key_file",
    "alias": "call it served-model-name",
    **dict.fromkeys(("ssl-key-file", "ssl-cert-file", "api-prefix"), "sublet speaks plain HTTP to its usual routes"),
}
_MORE_ROOM = {"id": "gpu-short", "fix": "Raise n-cpu-moe or set it to auto, or lower ctx-size or ubatch-size."}
_NO_RAM = {"id": "ram-short", "fix": "Have memory freed on the head, or use a smaller quantization."}
_NEWER = {"id": "server-failed", "fix": "Use a later llama.cpp, or a GGUF that was made for this one."}
_CAUSES = {
    "cudaMalloc failed: out of memory": _MORE_ROOM,
    "CUDA error: out of memory": _MORE_ROOM,
    "unable to allocate CUDA": _MORE_ROOM,
    "unable to allocate CPU": _NO_RAM,
    "insufficient memory (attempted to allocate": _NO_RAM,
    "unknown model architecture": _NEWER,
    "unknown pre-tokenizer type": _NEWER,
    "invalid ggml type": _NEWER,
    "no kernel image is available": {"id": "server-failed", "fix": "Use a build for this GPU's compute capability."},
    "data is not within the file bounds": {"id": "checkpoint-damaged", "fix": "Run invoke trial.stage --deep."},
    "couldn't bind HTTP server socket": {"id": "port-in-use", "fix": "Set another port under serve."},
    "error: invalid argument": {"id": "server-failed", "fix": f"Correct it; {PROGRAM} --help lists the flags."},
    "GGML_ASSERT(": {"id": "server-failed", "fix": "Try flash-attn: off, or another release of llama.cpp."},
    "error loading model": {"id": "server-failed", "fix": "Check the file with invoke checkpoint.verify."},
    "failed to create context": {"id": "server-failed", "fix": "Check ctx-size, the cache's types and flash-attn."},
}
_SLOW = {
    "id": "slow-build",
    "who": "llama.cpp",
    "fix": "It serves, but slowly. Use an image with a build for this machine.",
}


class LlamaCpp(Engine):
    name = "llama-cpp"
    title = "llama.cpp"
    packages = ("llama.cpp",)
    default_flags = {"host": "127.0.0.1", "port": 8000, "n-gpu-layers": 999, "metrics": True}
    share_flag = ""
    sequences_flag = "parallel"
    flag_check = _FLAG_CHECK
    flag_help = f"{PROGRAM} --help"
    api_key_variable = "LLAMA_API_KEY"
    unguarded = "/v1/models and its web page"
    nvcc_fix = ""

    auto_flag = serve_flags.CPU_EXPERTS_FLAG
    compiles = False
    describe_image = _DESCRIBE
    reads_gguf = True
    release_form = (r"b?(\d{4,6})", "9222")
    usual_python = "3.12.3"

    signatures = ("llama_model_load", "ggml_cuda_init", "ggml_backend_", " srv  ", "error: invalid argument: -")
    fatal_lines = ("exiting due to", "GGML_ASSERT(", "CUDA error:")
    known_causes = [{"line": line, **cause} for line, cause in _CAUSES.items()]
    milestones = ("server is listening on",)
    memory_lines = ("model buffer size", "KV buffer size", "compute buffer size", "MiB free)")
    remarks = [{"line": line, **_SLOW} for line in ("no usable GPU found", "CPU : SSE3 = 1 | LLAMAFILE")]

    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        return []

    def conda_choices(self, release: str) -> Sequence[Sequence[str]]:
        return [[f"llama.cpp =={release} cuda12*"], [f"llama.cpp =={release}"]]

    def launch(self, trial: "Trial", fleet: "Fleet") -> Launch:
        """Which file a folder or a quantization comes to is known once it is staged."""
        record = fleet.head_node.checkpoint(trial)
        expected = trial.model.choice if trial.model.choice.endswith(gguf.SUFFIX) else "MODEL.gguf"
        file = next(filter(gguf.is_first, (each["name"] for each in record.get("files", []))), expected)
        command = self.command({"model": f"{layout.MODEL}/{file}", **trial.flags()}, bool(trial.api_key_file))
        return Launch.of(fleet, [Process(fleet.head_node.name, command)])

    def command(self, flags: Flags, has_key: bool) -> list[str]:
        return [PROGRAM, *(word for name, value in flags.items() for word in _words(name, value))]

    def problems(self, flags: Flags, has_key: bool) -> Iterator[str]:
        yield from (f"{name} is not supported: {why}" for name, why in _REFUSED.items() if flags.get(name))
        if (layers := flags.get(self.auto_flag)) not in (None, "auto") and not str(layers).isdecimal():
            yield f"{self.auto_flag} must be auto, or a number of layers, not {layers!r}"

    def environment(self, address: str, cache: str) -> dict[str, str]:
        return {"CUDA_CACHE_PATH": f"{cache}/cuda", "LLAMA_OFFLINE": "1"}

    def cuda_major(self, release: str) -> int:
        return 12

    def needs_nvcc(self, flags: Flags, capability: int) -> bool:
        return False


def _words(name: str, value: Any) -> list[str]:
    """Its parser takes one word for a value, and a list with commas."""
    name = "alias" if name == "served-model-name" else name
    if isinstance(value, bool) and name in _ON_OR_OFF:
        value = "on" if value else "off"
    if value is True or value is False or value is None or value == []:
        return [f"--{name}"] if value is True else [f"--no-{name}"] * (value is False and name in _TWO_WAY)
    items = value if isinstance(value, list) else [value]
    return [f"--{name}", ",".join(json.dumps(each) if isinstance(each, dict) else str(each) for each in items)]


ENGINE = LlamaCpp()
