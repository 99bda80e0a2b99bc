"""Small modules of our own with the marks by which the patch knows vLLM's source."""

from sublet.engines.vllm import patching

PATCH = patching.PATCHES["offload-hybrid-kv"]

NEEDED = """\
def may_reinitialize_input_batch(self):
    assert self.offload_config.uva.cpu_offload_gb == 0, (
        "Cannot re-initialize the input batch"
    )
    return "passed"
"""
APPLIED = NEEDED.replace(PATCH["before"], PATCH["after"])
NOT_NEEDED = 'def may_reinitialize_input_batch(self):\n    return "passed"\n'
REWORDED = NEEDED.replace("offload_config.uva", "cache_config")

# Prints "passed" if the assertion lets offloading through.
CALLER = f"""\
from types import SimpleNamespace as Of
from {PATCH["module"]} import may_reinitialize_input_batch as method
print(method(Of(offload_config=Of(uva=Of(cpu_offload_gb=64)))))
"""


def install(site, source, module=PATCH["module"]):
    path = site.resolve() / f"{module.replace('.', '/')}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    (site / "vllm/__init__.py").touch()
    path.write_text(source)
    return path
