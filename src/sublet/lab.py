"""The lab: three systemd-nspawn nodes on this machine, one set for each checkout."""

import fcntl
import hashlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sublet import paths
from sublet_node.files import fingerprint
from sublet_node.findings import Refusal, refusal

NODES = ("node-a", "node-b", "node-c")
TOOLS = {
    "systemd-nspawn": "systemd-container",
    "mmdebstrap": "mmdebstrap",
    "socat": "socat",
    "ip": "iproute2",
}
SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
RELEASES = ("bookworm", "trixie")  # Debian 12, and 13 for node-b
OTHER_PYTHON = "3.12.13"
OWNER_UID = 900
BOOT_SECONDS = 120


def inventory() -> Path:
    return paths.home() / "inventory" / "lab"


def state() -> Path:
    """inventory/lab/group_vars/all.yml works out the same folder."""
    return paths.cache("lab", hashlib.sha1(os.fsencode(inventory())).hexdigest()[:10])


def is_up() -> bool:
    """Through a folder's descriptor, because a socket's path is limited to 107 bytes."""
    if sys.platform != "linux":
        return False
    folder = os.open(state(), os.O_RDONLY)
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(f"/proc/self/fd/{folder}/{NODES[0]}.sock") == 0
    finally:
        os.close(folder)


def extra_nodes(count: int) -> list[str]:
    """Beyond the three, for benchmarks. Each has node-b's GPU and resident, and no Python environment."""
    return [f"node-{number}" for number in range(14, 14 + count)]


def up(say: Callable[[str], None], extra: int = 0, stores: Path | None = None) -> bool:
    """False if it was up already. The nodes' stores start empty, or as `keep_stores` left them in `stores`."""
    check_host()
    with _exclusively(state()):
        if is_up():
            return False
        layers = _build(say)
        _write_ssh_files()
        say("Booting node-a, node-b and node-c")
        try:
            _as_root("fleet", state(), "up", *layers, stores or "", *extra_nodes(extra))
            for node in (*NODES, *extra_nodes(extra)):
                _wait_for(node)
        except BaseException:
            _as_root("fleet", state(), "down")
            raise
    return True


def down() -> None:
    with _exclusively(state()):
        if (state() / "ssh_config").exists():
            _as_root("fleet", state(), "down")
        shutil.rmtree(state())


def keep_stores(folder: Path) -> None:
    """Ends a lab that started with empty stores, and moves them to a new folder. No later lab changes it."""
    _as_root("fleet", state(), "keep", folder)


def start_registry(say: Callable[[str], None], port: int) -> None:
    _require(NODES[0])
    _as_root("fleet", state(), "registry", _registry_root(say), str(port))


def pack_layers(say: Callable[[str], None], folder: Path) -> None:
    """Of an image: a small Debian, the environment of node-a's owner, and the stand-in kernels."""
    _as_root("pack-layers", _registry_root(say), _build(say)[len(RELEASES)], folder)


def _registry_root(say: Callable[[str], None]) -> Path:
    layers = paths.cache("lab", "layers")
    root = layers / f"registry-{fingerprint((paths.home() / 'lab' / 'build-registry').read_text())}"
    with _exclusively(layers):
        if not root.exists():
            say("Building the lab's registry (once)")
            _as_root("build-registry", root)
    return root


def reboot(node: str) -> None:
    """Cuts the node's power, and waits until it has booted again."""
    before = _boot_id(node)
    _as_root("fleet", state(), "reboot", node)
    _wait_for(node, unless_boot=before)


def set_cables(node: str, management: bool, fabric: bool) -> None:
    """Each is plugged in or pulled out. lab/holder names the far ends."""
    _require(node)
    for network, plugged in (("m", management), ("f", fabric)):
        _as_root("fleet", state(), "link", f"{network}{11 + NODES.index(node)}", "up" if plugged else "down")


def ssh_command(node: str, command: str) -> list[str]:
    _require(node)
    return _ssh(node, command)


def _require(node: str) -> None:
    if node not in NODES:
        raise refusal("bad-argument", f"The lab has no {node!r}", f"Use one of {', '.join(NODES)}.")
    if not is_up():
        raise refusal("lab-unavailable", "The lab is down", "Run invoke lab.up.")


def check_host() -> None:
    if sys.platform != "linux":
        raise _unavailable(f"it needs Linux namespaces, and this is {sys.platform}")
    if os.uname().machine != "x86_64":
        raise _unavailable(f"its runtime is locked for x86_64, and this is {os.uname().machine}")
    if os.geteuid() and not _can_sudo():
        raise _unavailable("it needs root, and this user has no sudo")
    if missing := [package for tool, package in TOOLS.items() if not shutil.which(tool, path=SEARCH_PATH)]:
        raise _unavailable(f"it needs more packages. Run sudo apt-get install {' '.join(missing)}")


def _unavailable(reason: str) -> Refusal:
    return refusal(
        "lab-unavailable",
        f"The lab cannot run here: {reason}",
        "To use real machines instead, start with invoke site.init; see docs/first-trial.md.",
    )


def _can_sudo() -> bool:
    if not shutil.which("sudo"):
        return False
    never_ask = [] if sys.stdin and sys.stdin.isatty() else ["--non-interactive"]
    return subprocess.run(["sudo", *never_ask, "true"], stderr=subprocess.DEVNULL, check=False).returncode == 0


def _as_root(script: str, *arguments: str | Path, own_mounts: bool = False) -> None:
    passed = {name: os.environ[name] for name in ("SUBLET_LAB_MIRROR", "http_proxy") if name in os.environ}
    command = ["sudo"] if os.geteuid() else []
    command += ["env", f"PATH={SEARCH_PATH}", *(f"{name}={value}" for name, value in passed.items())]
    command += ["unshare", "--mount"] if own_mounts else []
    command += [str(paths.home() / "lab" / script), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        raise _unavailable(f"lab/{script} failed:\n{done.stdout[-2000:].strip()}")


@contextmanager
def _exclusively(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _build(say: Callable[[str], None]) -> list[Path]:
    """The images and the owners' environments. Checkouts share them, and never change them."""
    from sublet import trial
    from sublet.runtime import fetch, lock

    runtime = trial.load(paths.home() / "trials" / "lab.yml").runtime
    python_alone = {"python": OTHER_PYTHON, "conda": [], "without": ["ray", "vllm"], "lock": None}
    owners = {OWNER_UID: runtime, 0: runtime.model_copy(update=python_alone)}  # node-a's, then node-b's
    layers = paths.cache("lab", "layers")
    recipe = fingerprint((paths.home() / "lab" / "build-image").read_text())
    images = {release: layers / f"{release}-{recipe}" for release in RELEASES}
    builder = (paths.home() / "roles/python_runtime/files/build-env.sh").read_text()
    locks = {owner: lock.obtain(wanted, "x86_64") for owner, wanted in owners.items()}
    folders = {owner: layers / f"env-{fingerprint([each.model_dump(), builder])}" for owner, each in locks.items()}
    with _exclusively(layers), ThreadPoolExecutor(1) as pool:
        due = [owner for owner, folder in folders.items() if not folder.exists()]
        bundles = {owner: pool.submit(fetch.bundle, locks[owner], gpu=True) for owner in due}
        for release, image in images.items():
            if not image.exists():
                say(f"Building the nodes' image of Debian {release} (once)")
                _as_root("build-image", image, release)
        if due:
            say("Installing the Python environments that the nodes' owners keep (once; a few minutes)")
        for owner, bundle in bundles.items():
            with tempfile.TemporaryDirectory() as packages:
                for file in bundle.result():
                    Path(packages, file["name"]).symlink_to(file["path"])
                _as_root("build-owner-env", images[RELEASES[0]], packages, folders[owner], str(owner), own_mounts=True)
    return [*images.values(), *folders.values()]


def _write_ssh_files() -> None:
    folder = state()
    folder.chmod(0o700)
    for name in ("key", "host_key"):
        if not (folder / name).exists():
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    (folder / "known_hosts").write_text(f"{','.join(NODES)},node-* {(folder / 'host_key.pub').read_text()}")
    relay = f"cd {shlex.quote(str(folder))} && exec socat -b 262144 - UNIX-CONNECT:%h.sock"
    (folder / "ssh_config").write_text(
        f"User ops\n"
        f'IdentityFile "{folder / "key"}"\n'
        f"IdentitiesOnly yes\n"
        f'UserKnownHostsFile "{folder / "known_hosts"}"\n'
        f"StrictHostKeyChecking yes\n"
        f"ProxyCommand sh -c {shlex.quote(relay)}\n"
        f"LogLevel ERROR\n"
    )


def _ssh(node: str, command: str) -> list[str]:
    return ["ssh", "-F", str(state() / "ssh_config"), node, shlex.join(["sudo", "sh", "-c", command])]


def _output(command: list[str]) -> str:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False).stdout


def _boot_id(node: str) -> str:
    return _output(ssh_command(node, "cat /proc/sys/kernel/random/boot_id")).strip()


def _wait_for(node: str, unless_boot: str = "") -> None:
    booted = _ssh(node, "timeout 60 systemctl is-system-running --wait; cat /proc/sys/kernel/random/boot_id")
    deadline = time.monotonic() + BOOT_SECONDS
    while time.monotonic() < deadline:
        system, _, boot = _output(booted).strip().partition("\n")
        if system in ("running", "degraded") and boot != unless_boot:
            return
        time.sleep(0.3)
    logs = (state() / "holder.log", state() / "nodes" / node / "console.log")
    said = "".join(log.read_text(errors="replace")[-1000:] for log in logs if log.exists())
    raise _unavailable(f"{node} did not boot:\n{said.strip()}")
