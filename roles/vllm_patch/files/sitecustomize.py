"""Patches vLLM as it is imported, on a node where its files may not be changed.

Python imports this at start-up when its folder is on PYTHONPATH, as the Ray job's runtime
environment arranges. Each JSON file beside it describes one patch.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DESCRIBED = [json.loads(file.read_text()) for file in sorted(HERE.glob("*.json"))]
PATCHES = [patch for patch in DESCRIBED if os.environ.get(patch["flag"]) == "1"]


class PatchingLoader(importlib.machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> Any:
        """From source every time: cached bytecode is unpatched, and must stay so."""
        source = self.get_data(self.path)
        for patch in PATCHES:
            if patch["module"] == fullname:
                source = source.replace(patch["before"].encode(), patch["after"].encode())
                if patch["landmark"].encode() in source and patch["obstacle"].encode() not in source:
                    continue  # An image's source is first seen here, and this release needs no patch.
                if patch["after"].encode() not in source:
                    raise ImportError(f"{self.path} is not source that {patch['name']} knows")
                print(f"sublet: patched {fullname} at import ({patch['name']})", file=sys.stderr)
        return compile(source, self.path, "exec", dont_inherit=True)


class PatchingFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if all(patch["module"] != name for patch in PATCHES):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec and spec.origin:
            spec.loader = PatchingLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, PatchingFinder())

# This module hides any other of its name, so that one is run too.
elsewhere = [folder for folder in sys.path if Path(folder).resolve() != HERE]
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", elsewhere)
if hidden and hidden.loader:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
