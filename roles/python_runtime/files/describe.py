"""Prints what is installed in the environment that runs this. Imports none of it."""

import importlib.metadata
import importlib.util
import json
import os
import platform
import sys

versions = {str(each.name).lower(): each.version for each in importlib.metadata.distributions()}
folders, decisive = {}, {"python": platform.python_version()}
for name in json.loads(sys.argv[1]):
    if not name.isidentifier() and name in versions:  # A distribution whose module has another name.
        decisive[name] = versions[name].partition("+")[0]
    spec = importlib.util.find_spec(name)
    # Ray and vLLM are started by their commands, so a package without its command is no use.
    runnable = name not in ("ray", "vllm") or os.access(f"{sys.prefix}/bin/{name}", os.X_OK)
    if spec and spec.origin and name in versions and runnable:
        folders[name] = os.path.dirname(spec.origin)
        decisive[name] = versions[name].partition("+")[0]

found = {
    "versions": decisive,
    "folders": folders,
    "cache_tag": sys.implementation.cache_tag,
    "packages": versions,
}
print(json.dumps(found))
