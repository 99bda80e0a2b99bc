"""hold.py FILE MODULES PROGRAM...: imports those modules, prints FILE, waits for it to go, and runs the program.

Nothing of the program itself runs before then, so it has no GPU and no port while it waits.
"""

import importlib
import os
import runpy
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

_, gate, modules, name, *words = sys.argv
program = shutil.which(name) or name
sys.argv, sys.path[0] = [program, *words], os.path.dirname(program)

is_ready = False
with suppress(Exception):
    compile(Path(program).read_bytes(), program, "exec")
    for module in modules.split(","):
        importlib.import_module(module)
    is_ready = True

with suppress(FileNotFoundError):
    print(Path(gate).read_text(), flush=True)
while os.path.exists(gate):
    time.sleep(0.02)

# A wrapper that is not Python, or a program whose imports fail, starts afresh and says for itself what is wrong.
if not is_ready:
    os.execvp(name, [name, *words])
runpy.run_path(program, run_name="__main__")
