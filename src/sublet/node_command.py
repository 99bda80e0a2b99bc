"""Node code as one executable file, which the lease installs."""

import io
import zipfile
from pathlib import Path

import sublet_node
from sublet import paths
from sublet_node import files


def build() -> Path:
    """The same source gives the same bytes, so installing it again changes nothing."""
    sources = {f"sublet_node/{each.name}": each.read_text() for each in Path(sublet_node.__path__[0]).glob("*.py")}
    sources["__main__.py"] = "from sublet_node.cli import main\n\nmain()\n"
    path = paths.cache("node-command").resolve() / files.fingerprint(sources)
    if not path.exists():
        program = io.BytesIO()
        program.write(b"#!/usr/bin/env python3\n")
        with zipfile.ZipFile(program, "w") as archive:
            for name, source in sorted(sources.items()):
                archive.writestr(zipfile.ZipInfo(name), source)
        files.replace(str(path), program.getvalue(), 0o644)
    return path
