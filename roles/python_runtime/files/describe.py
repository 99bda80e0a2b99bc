"""Prints what is installed in the environment that runs this. Imports none of it. Fails if it could not serve."""

import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

BIN = Path(sys.executable).parent
IN_IMAGE = bool(os.environ.get("SUBLET_IN_IMAGE"))  # Its commands may be anywhere on its own PATH.


def stranger_that_runs(command: Path) -> str:
    """The Python that a command names, unless it is this environment's. A copy goes on naming the original's."""
    with command.open(errors="replace") as stream:
        first, second = stream.readline(4096), stream.readline(4096)
    if not first.startswith("#!") or not (words := first[2:].split()):
        return ""
    named = words[0]
    # pip, uv and conda go through the shell for a path that is long or has spaces.
    if through_shell := re.match(r"'''exec' (?:\"(/[^\"]*)\"|'(/[^']*)'|(/\S*))", second):
        named = "".join(through_shell.groups(""))
    elif Path(named).name == "env":  # Our units search this environment first.
        named = next((word for word in words[1:] if word.startswith("python")), "")
        return "" if not named or (BIN / named).exists() else named
    elif not Path(named).name.startswith("python"):
        return ""
    # By its folder: the Pythons of two virtual environments are links to one file.
    return "" if os.path.exists(named) and Path(named).parent.samefile(BIN) else named


def lacks_cuda(torch: str) -> bool:
    with suppress(OSError):
        built_for = re.findall(r"^(?:cuda|hip)\b.*= *(.*)", Path(torch, "version.py").read_text(), re.MULTILINE)
        return set(built_for) == {"None"}
    return False


versions = {str(each.name).lower(): each.version for each in importlib.metadata.distributions()}
# conda's own packages, which may be no Python at all.
from_conda = dict(each.stem.rsplit("-", 2)[:2] for each in Path(sys.prefix, "conda-meta").glob("*-*-*.json"))
folders, decisive = {}, {"python": platform.python_version()}
for name in json.loads(sys.argv[1]):
    if "." in name:  # No module has such a name.
        decisive |= {name: from_conda[name]} if name in from_conda else {}
        continue
    if not name.isidentifier() and name in versions:  # A distribution whose module has another name.
        decisive[name] = versions[name].partition("+")[0]
    spec = importlib.util.find_spec(name)
    # Ray and vLLM are started by their commands, so a package without its command is no use.
    runnable = name not in ("ray", "vllm") or shutil.which(name, path=None if IN_IMAGE else BIN)
    if spec and spec.origin and name in versions and runnable:
        folders[name] = os.path.dirname(spec.origin)
        decisive[name] = versions[name].partition("+")[0]

if IN_IMAGE and "vllm" not in folders:
    sys.exit("The image has no vLLM: python3 must find the package, and the command vllm must be on its PATH")
for name in () if IN_IMAGE else ("ray", "vllm"):
    if name in folders and (stranger := stranger_that_runs(BIN / name)):
        sys.exit(f"{BIN / name} is run by {stranger}, and not by that environment's own Python")
if os.environ.get("SUBLET_NEEDS_CUDA") and "torch" in folders and lacks_cuda(folders["torch"]):
    sys.exit(f"{folders['torch']} is a CPU build, which can use no GPU")

found = {
    "versions": decisive,
    "folders": folders,
    "cache_tag": sys.implementation.cache_tag,
    "packages": versions,
}
if IN_IMAGE:
    found["variables"] = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
print(json.dumps(found))
