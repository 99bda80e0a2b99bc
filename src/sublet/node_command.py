"""Node code as one executable file, which the lease installs and a transfer runs from."""

import io
import zipfile
from pathlib import Path

import sublet_node


def build() -> bytes:
    """The same source gives the same bytes, so installing it again changes nothing."""
    package = Path(sublet_node.__path__[0])
    sources = {str(each.relative_to(package.parent)): each.read_text() for each in package.rglob("*.py")}
    sources["__main__.py"] = "from sublet_node.cli import main\n\nmain()\n"
    program = io.BytesIO()
    program.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(program, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
    return program.getvalue()
