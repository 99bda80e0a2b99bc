"""hold.py FILE PROGRAM...: runs a Python program. Before it reads its arguments, it prints FILE and waits for it to go.

By then it has made its slow imports, and has taken no GPU and no port.
"""

import argparse
import os
import runpy
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_, gate, name, *words = sys.argv
program, parse = shutil.which(name) or name, argparse.ArgumentParser.parse_known_args


def wait() -> None:
    with suppress(FileNotFoundError):
        print(Path(gate).read_text(), flush=True)
    while os.path.exists(gate):
        time.sleep(0.02)


def wait_and_parse(*arguments: Any, **options: Any) -> Any:
    setattr(argparse.ArgumentParser, parse.__name__, parse)
    wait()
    return parse(*arguments, **options)


try:
    compile(Path(program).read_bytes(), program, "exec")
except (OSError, SyntaxError, ValueError):  # An adopted environment may have a wrapper of another kind.
    wait()
    os.execvp(name, [name, *words])
setattr(argparse.ArgumentParser, parse.__name__, wait_and_parse)
sys.argv, sys.path[0] = [program, *words], os.path.dirname(program)
runpy.run_path(program, run_name="__main__")
