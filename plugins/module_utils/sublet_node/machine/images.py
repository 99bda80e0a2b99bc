"""A trial's image in this node's Docker or Podman: finding it, loading it, and removing one that we brought.

STORE/images/image-ID/image.json says which engine has it. It is written before we load one, and then has our tag.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from .. import files, system
from ..findings import Finding, Refusal, conclude, refusal, standing
from ..records import Json
from ..residents import containers

CDI_FOLDERS = ("/etc/cdi", "/run/cdi")
HOOK = "nvidia-container-runtime-hook"
LOAD_SECONDS = 7200
RECORD = "image.json"
# podman load would guess the format, and unpack the whole image in /var/tmp to find that it had guessed wrong.
_LOAD = {
    "docker": "tar -cf - -- * | docker load",
    "podman": 'tar -cf "$TMPDIR/image.tar" -- * && podman pull --quiet "docker-archive:$TMPDIR/image.tar"',
}
_TOOLKIT_FIX = (
    "Have the NVIDIA Container Toolkit installed. "
    "Podman also needs: nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"
)


def _has_cdi() -> bool:
    for file in (file for folder in CDI_FOLDERS for file in Path(folder).glob("*.*")):
        with suppress(OSError):
            if b"nvidia.com/gpu" in file.read_bytes():
                return True
    return False


def _gpus_by(engine: str) -> str | None:
    if engine == "docker" and shutil.which(HOOK, path=system.SEARCH_PATH):
        return "hook"
    return "cdi" if _has_cdi() else None


def choose(wanted: str | None) -> tuple[str, str]:
    """An engine, and how it gives a container GPUs. This starts no daemon."""
    present = [each for each in containers.installed() if wanted in (None, each)]
    if "docker" in present and "podman" in system.run(["docker", "--version"]).stdout.lower():
        present.remove("docker")
    if not present:
        fix = "Have one installed, or give the trial releases in place of an image."
        raise refusal("container-engine", f"The trial's image needs {wanted or 'docker or podman'}", fix)
    for engine in present:
        if way := _gpus_by(engine):
            return engine, way
    raise refusal("container-engine", f"{' or '.join(present)} has no way to give a container a GPU", _TOOLKIT_FIX)


def findings(wanted: str | None) -> Iterator[Finding]:
    try:
        choose(wanted)
    except Refusal as refused:
        yield from refused.findings


def _ask(engine: str, *words: str) -> str:
    if (done := system.run([engine, *words], 300)).returncode:
        fix = f"See that {engine} info works as root on the node."
        raise refusal("container-engine", f"{engine} {words[0]} failed: {system.complaint(done)}", fix)
    return done.stdout


def _id_of(engine: str, *names: str) -> str | None:
    asked = (system.run([engine, "image", "inspect", "--format={{.Id}}", "--", name]) for name in names)
    return next((done.stdout.strip() for done in asked if not done.returncode), None)


def find(locked: Json, wanted: str | None, reserve: int, waive: Collection[str] = ()) -> Json:
    """`id` is None if the engine lacks it. It then has room for it, or this refuses."""
    engine, way = choose(wanted)
    info = json.loads(_ask(engine, "info", "--format={{json .}}"))
    found = {"engine": engine, "gpus_by": way, "cgroups": info.get("CgroupDriver")}
    found["id"] = _id_of(engine, locked["tag"], locked["reference"], locked["config"])
    home = info.get("DockerRootDir") or info.get("store", {}).get("graphRoot") or "/"
    if not found["id"] and (free := system.space(home)[1]) < locked["unpacked"] + reserve:
        message = (
            f"The image may need {system.amount(locked['unpacked'])} beside a reserve of {system.amount(reserve)}, "
            f"and {home}, where {engine} keeps images, has {system.amount(free)} free"
        )
        conclude(standing([Finding("disk-space", message, "Have space freed there.")], waive))
    return found


def note(folder: str, engine: str, locked: Json, is_ours: bool) -> None:
    """One that we have brought stays ours."""
    os.makedirs(folder, exist_ok=True)
    brought = _noted(folder).get("brought", {}) | ({engine: locked["tag"]} if is_ours else {})
    noted = {"format": 1, "name": locked["reference"], "size": locked["size"], "brought": brought}
    files.write_json(f"{folder}/{RECORD}", noted, 0o644)


def _noted(folder: str) -> Json:
    """Nothing for the store's other folders, in some of which the serving user can write."""
    with suppress(OSError, TypeError, ValueError):
        if os.path.basename(folder).startswith("image-"):
            return dict(files.read_json(f"{folder}/{RECORD}"))
    return {}


def load(engine: str, layers: str, tag: str) -> str:
    """From a folder in the form of `docker save`, which then goes. Gives the image's id.

    Two operators may prepare one image at once, so they take turns, and the second finds it loaded.
    """
    turn = os.open(os.path.dirname(layers), os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        loaded = _id_of(engine, tag) or _load(engine, layers, tag)
        for suffix in (".json", "", ".checked", ".sha256"):
            files.remove(files.resolved(layers + suffix))
        return loaded
    finally:
        os.close(turn)


def _load(engine: str, layers: str, tag: str) -> str:
    scratch = f"{layers}.loading"
    os.makedirs(scratch, exist_ok=True)
    command = ["sh", "-c", f'cd "$1" && {_LOAD[engine]}', "-", layers]
    done = system.run(command, LOAD_SECONDS, env={**system.login_environment(None), "TMPDIR": scratch})
    files.remove(files.resolved(scratch))
    if done.returncode or not (loaded := _id_of(engine, tag)):
        fix = "Remove the cause, then run invoke trial.runtime again."
        raise refusal("container-engine", f"{engine} did not load the image: {system.complaint(done)}", fix)
    return loaded


def size_of(folder: str) -> int:
    """As it was downloaded, if we brought it."""
    noted = _noted(folder)
    return int(noted["size"]) if noted.get("brought") else 0


def discard(folder: str) -> str | None:
    """Removes our tag, and with it the image unless someone has named it too. Gives the reason if it cannot."""
    for engine, tag in _noted(folder).get("brought", {}).items():
        if engine in containers.installed():
            done = system.run([engine, "rmi", "--", tag], 600)
            if done.returncode and not any(said in done.stderr.lower() for said in ("no such image", "not known")):
                return system.complaint(done)
    return None
