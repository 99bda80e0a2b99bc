"""Node code as one executable file, which the lease installs and a transfer runs from."""

import io
import zipfile
from pathlib import Path

import sublet_node

# The shell reads no further than this, and Python reads only the archive after it.
LAUNCHER = b"""#!/bin/sh
# An upgrade may replace any one Python during a loan, so this takes the first that works.
for python in "${SUBLET_PYTHON:-}" /usr/bin/python3 python3 /usr/bin/python3.? /usr/bin/python3.?? \\
    /usr/local/bin/python3.? /usr/local/bin/python3.?? /usr/libexec/platform-python; do
  if "$python" -I -S -c 'import http.client, sys, zlib; sys.version_info < (3, 9) or print("fit")' 2> /dev/null |
      { read -r answer && [ "$answer" = fit ]; }; then
    exec "$python" -I "$0" "$@"
  fi
done
echo "sublet-node found no working Python 3.9 or later. Install one, or set SUBLET_PYTHON to its path." >&2
exit 1
"""


def build() -> bytes:
    """The same source gives the same bytes, so installing it again changes nothing."""
    package = Path(sublet_node.__path__[0])
    sources = {str(each.relative_to(package.parent)): each.read_text() for each in package.rglob("*.py")}
    sources["__main__.py"] = "from sublet_node.cli import main\n\nmain()\n"
    program = io.BytesIO()
    program.write(LAUNCHER)
    with zipfile.ZipFile(program, "w") as archive:
        for name, source in sorted(sources.items()):
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
    return program.getvalue()
