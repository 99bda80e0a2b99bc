"""Asking the operating system."""

from __future__ import annotations

import glob
import grp
import json
import os
import pwd
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"
JOURNAL_TAG = "sublet-resident"
TIMED_OUT = 124
RUNNING = ("active", "activating", "reloading", "refreshing")
# Of each stream of a command, the last bytes are kept.
MOST_OUTPUT = 32 << 20
_LINE = "SUBLET_LINE"


def run(
    argv: Sequence[str], timeout: float = 60, clear_up: Callable[[int], None] | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Never raises: a missing program and a timeout are exit statuses, as in a shell. `clear_up` gets the pid."""
    unseen, options["env"] = _out_of_sight(argv, options.get("env", login_environment(None)))
    try:
        process = subprocess.Popen(
            unseen,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            start_new_session=True,  # A hang-up of the operator's terminal must not end an undo half way.
            **options,
        )
    except OSError as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))
    try:
        output, errors = _output_of(process, timeout)
    except subprocess.TimeoutExpired:
        # On a wedged driver nvidia-smi cannot be killed, and waiting for it would stop the timer for good.
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(2)
        return subprocess.CompletedProcess(argv, TIMED_OUT, "", f"no result within {timeout:g} s")
    finally:
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
        if clear_up:
            clear_up(process.pid)
    return subprocess.CompletedProcess(argv, process.returncode, output, errors)


def _output_of(process: subprocess.Popen[bytes], timeout: float) -> list[str]:
    """Until just after it exits: a daemon that it has started may hold its pipes for good."""
    said = {pipe.fileno(): bytearray() for pipe in (process.stdout, process.stderr) if pipe}
    deadline = time.monotonic() + timeout
    with selectors.DefaultSelector() as pipes:
        for descriptor in said:
            pipes.register(descriptor, selectors.EVENT_READ)
        while pipes.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + 1)
            for key, _ in pipes.select(min(0.2, deadline - time.monotonic())):
                if not (more := os.read(key.fd, 1 << 16)):
                    pipes.unregister(key.fd)
                said[key.fd] += more
                del said[key.fd][:-MOST_OUTPUT]
    process.wait(max(0, deadline - time.monotonic()))
    return [each.decode(errors="replace") for each in said.values()]


def is_shell_line(argv: Sequence[str]) -> bool:
    return len(argv) == 3 and os.path.basename(argv[0]) in ("sh", "bash") and bool(re.fullmatch(r"-[a-z]*c", argv[1]))


def _out_of_sight(argv: Sequence[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """Passes a shell line in a variable, or the `pgrep -f` or `pkill -f` in it would find its own shell."""
    if not is_shell_line(argv):
        return list(argv), env
    return [*argv[:2], f'eval "unset {_LINE}; ${_LINE}"'], {**env, _LINE: argv[2]}


def outlive_terminal() -> None:
    """A handler, because the residents that we start would inherit an ignored signal."""
    signal.signal(signal.SIGHUP, lambda *_: None)


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return (done.stderr.strip() or done.stdout.strip())[-600:] or f"exit status {done.returncode}"


def account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def device_groups() -> list[int]:
    """The groups that open this node's GPUs and RDMA devices."""
    devices = glob.glob("/dev/nvidia[0-9c-]*") + glob.glob("/dev/infiniband/*")
    return sorted({os.lstat(device).st_gid for device in devices} - {0})


def as_user(name: str) -> dict[str, Any]:
    """Options for `run`. Before a loan the serving user may not exist, and nobody stands in."""
    user = account(name) or pwd.getpwnam("nobody")
    groups = os.getgrouplist(user.pw_name, user.pw_gid) + device_groups()
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}


def login_environment(user: str | None) -> dict[str, str]:
    """What a user's own systemd and rootless containers need."""
    if not user:
        return {"PATH": SEARCH_PATH, "LC_ALL": "C", "HOME": "/root"}
    owner = pwd.getpwnam(user)
    runtime = f"/run/user/{owner.pw_uid}"
    session = {"XDG_RUNTIME_DIR": runtime} if os.path.isdir(runtime) else {}
    return {"PATH": SEARCH_PATH, "LC_ALL": "C", "HOME": owner.pw_dir, "USER": user, "LOGNAME": user, **session}


def run_as(user: str | None, argv: Sequence[str], timeout: float = 60) -> subprocess.CompletedProcess[str]:
    """As root if there is no user."""
    if not user:
        return run(argv, timeout)
    if not account(user):
        return subprocess.CompletedProcess(argv, 127, "", f"there is no user {user}")
    return run(argv, timeout, env=login_environment(user), **as_user(user))


def shell(command: str | Sequence[Any]) -> list[str]:
    """A shell line or an argument list, as an argument list."""
    return ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))


def launch(user: str | None, argv: Sequence[str], patience: float, scope_name: str = "") -> None:
    """Runs a command whose processes must outlive ours, and the timer's cgroup. One that does not return runs on."""
    become = ["runuser", "--user", user, "--"] if user else []
    # Releases that have this option may otherwise expand a $ in the command.
    literal = ["--expand-environment=no"] * ("--expand-environment" in run(["systemd-run", "--help"]).stdout)
    named = f"--unit={scope_name}" if scope_name else "--quiet"
    scope = ["systemd-run", *literal, named, "--scope", "--collect", "systemd-cat", f"--identifier={JOURNAL_TAG}"]
    unseen, env = _out_of_sight(argv, _in_the_systems_locale(login_environment(user)))
    process = subprocess.Popen(
        [*scope, *become, *unseen],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=env,
        cwd="/",
        start_new_session=True,
    )
    with suppress(subprocess.TimeoutExpired):
        if status := process.wait(patience):
            raise OSError(f"its start command exited with {status}; journalctl -t {JOURNAL_TAG} has its output")


def _in_the_systems_locale(env: dict[str, str]) -> dict[str, str]:
    """The C locale is for output that we read."""
    shown = re.findall(r"^(LANG|LANGUAGE|LC_\w+)=(.*)", systemctl("show-environment").stdout, re.MULTILINE)
    return {name: value for name, value in env.items() if name != "LC_ALL"} | dict(shown)


def systemctl(*words: str, user: str | None = None, timeout: float = 60) -> subprocess.CompletedProcess[str]:
    """The system's manager, or a user's own."""
    return run_as(user, ["systemctl", *["--user"] * bool(user), *words], timeout)


def unit(name: str, *more: str, user: str | None = None) -> dict[str, str]:
    wanted = ",".join(("Id", "LoadState", "ActiveState", *more))
    shown = systemctl("show", f"--property={wanted}", "--", name, user=user).stdout
    return {"Id": name, "LoadState": "unknown", "ActiveState": "unknown"} | {
        key: value for key, _, value in (line.partition("=") for line in shown.splitlines())
    }


def is_running(name: str, user: str | None = None) -> bool:
    return unit(name, user=user)["ActiveState"] in RUNNING


def seconds_active(name: str) -> float:
    since = "ActiveEnterTimestampMonotonic"
    return time.monotonic() - int(unit(name, since).get(since, 0)) / 1e6


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _meminfo(name: str) -> int:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(fields[name].split()[0]) * 1024


def available_ram() -> int:
    return _meminfo("MemAvailable")


def free_ram() -> int:
    """What can be taken without pushing anything out of the page cache."""
    return _meminfo("MemFree")


def total_ram() -> int:
    return _meminfo("MemTotal")


def is_missing(path: str) -> bool:
    """Of an absolute path. Root may not be allowed to look, as on NFS, and that is no proof."""
    try:
        return path.startswith("/") and not os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def space(path: str) -> tuple[int, int]:
    """The size and free bytes of the filesystem that holds `path`, or would."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    status = os.statvfs(path)
    return status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize


def addresses() -> dict[str, str]:
    """The first IPv4 address of each interface that is up."""
    links = json.loads(run(["ip", "-json", "-4", "address", "show", "up"]).stdout or "[]")
    return {each["ifname"]: each["addr_info"][0]["local"] for each in links if each.get("addr_info")}


def listening_ports() -> set[int]:
    ports = set()
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for row in table.read_text().splitlines()[1:]:
            _, local, _, state, *_ = row.split()
            if state == "0A":
                ports.add(int(local.rsplit(":", 1)[1], 16))
    return ports


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def group_id(name: str) -> int | None:
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        return None


def group_of_process(pid: int) -> int | None:
    """Its real group: /proc/PID itself belongs to root once a process has changed its identity."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/status").read_text().partition("\nGid:")[2].split()[0])
    return None


def clock(timestamp: float) -> str:
    return time.strftime("%a %Y-%m-%d %H:%M:%S %Z", time.localtime(timestamp))


def amount(size: int) -> str:
    if 0 < size < 2**20:
        return f"{-(-size // 2**10)} KiB"
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def size(text: str) -> int:
    """Bytes, from such as 200MB, 1.5GiB or, for a rate, 200MB/s."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kKMGT])(i?))?B?(?:/s)?", text)):
        raise ValueError(f"{text!r} is not a number of bytes; write one like 200MB or 1.5GiB")
    power = " KMGT".index((found[2] or " ").upper())
    return round(float(found[1]) * int((1024 if found[3] else 1000) ** power))
