"""Follows validate.py, which makes vLLM cache what it learns of the model. Lists the files that a start opens."""

import importlib
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

# A release that lacks one of these has fewer files read ahead.
for module in ("entrypoints.cli.main", "entrypoints.openai.api_server", "v1.engine.core", "v1.worker.gpu_worker"):
    with suppress(Exception):
        importlib.import_module(f"vllm.{module}")
with suppress(Exception):
    importlib.import_module("ray")

named = (
    getattr(each, "__dict__", {}).get(key) for each in list(sys.modules.values()) for key in ("__file__", "__cached__")
)
opened = {path for path in named if isinstance(path, str)}
opened.update(re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE))
print(json.dumps({"errors": [], "unasked": [], "files": sorted(opened)}))
