"""Follows validate.py, which makes vLLM cache what it learns of the model. Lists the files that a start opens."""

import importlib
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # A worker's modules may reach for a GPU, and the residents are still on them.
# A release that lacks one of these has fewer files read ahead.
for module in ("entrypoints.cli.main", "entrypoints.openai.api_server", "v1.engine.core", "v1.worker.gpu_worker"):
    with suppress(Exception):
        importlib.import_module(f"vllm.{module}")
with suppress(Exception):
    importlib.import_module("ray")

opened = set()
for each in list(sys.modules.values()):
    # Python reads a module's source only if it has no bytecode.
    paths = (getattr(each, "__dict__", {}).get(key) for key in ("__cached__", "__file__"))
    opened.update([path for path in paths if isinstance(path, str) and Path(path).is_file()][:1])
opened.update(re.findall(r" (/.*\.so[.\d]*)$", Path("/proc/self/maps").read_text(), re.MULTILINE))
print(json.dumps({"errors": [], "unasked": [], "files": sorted(opened)}))
