"""Runs the product as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def environment(**more):
    return {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "NO_COLOR": "1", **more}


def run(*argv, expect=0, cwd=ROOT, timeout=900, **variables):
    done = subprocess.run(
        list(map(str, argv)),
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert expect in (None, done.returncode), (
        f"{argv} gave {done.returncode}\n{done.stdout[-6000:]}\n{done.stderr[-3000:]}"
    )
    return done


def invoke(*argv, **options):
    done = run("invoke", *argv, **options)
    assert "Traceback" not in done.stderr
    return done


def invoke_json(*argv, **options):
    return json.loads(invoke(*argv, "--json", **options).stdout)


def start(*argv):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    heed_interrupts = ["env", "--default-signal=INT"]  # A shell's background job, such as these tests, ignores them.
    return subprocess.Popen([*heed_interrupts, *map(str, argv)], cwd=ROOT, env=environment(), text=True, **pipes)


def read_until(process, text):
    for line in process.stdout:
        if text in line:
            return line
    raise AssertionError(f"the process ended without saying {text!r}")


def ids(result):
    return sorted((finding["node"], finding["id"]) for finding in result["findings"])


def lab_trial(folder, name="lab", sample="lab", **changes):
    """The lab's trial file with some keys replaced; those under `serve` are merged."""
    trial = yaml.safe_load((ROOT / f"trials/{sample}.yml").read_text())
    if "lock" in trial["runtime"]:
        trial["runtime"]["lock"] = str(ROOT / f"trials/locks/{sample}.json")
    trial["serve"].update(changes.pop("serve", {}))
    path = folder / f"{name}.yml"
    path.write_text(yaml.safe_dump(trial | changes, sort_keys=False))
    return path


def installed(folder, *what):
    """A new environment's bin folder, with those wheels or requirements in it and nothing of this checkout's."""
    run("uv", "venv", "--python", sys.executable, folder / "installed")
    run("uv", "pip", "install", "--system-certs", "--python", folder / "installed", *what)
    return folder / "installed/bin"
