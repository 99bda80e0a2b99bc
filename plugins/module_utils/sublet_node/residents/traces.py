"""Finds a script's processes. No manager keeps them together, so they are known by what its commands name."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from .. import clock, layout, reading, system
from ..machine import gpus, processes
from ..machine.processes import Table
from . import liveness
from .liveness import Command

_LONGEST_SCRIPT = 64 << 10
_PATH = re.compile(r"(?<![\w.:/])(~|\$HOME|\$\{HOME\})?(/[\w./@+-]+)")
# They start other people's processes, and stay when those end.
_HOSTS = re.compile(r"systemd.*|init|tmux.*|screen|SCREEN|crond?|sshd.*|sudo.*|su|runuser|docker.*|containerd.*")
_MANAGERS = re.compile(r"\b(tmux|screen|at|batch|sbatch|ssh|curl|pm2|docker|podman|service|systemd-run|\w+ctl)\s")
_PLAIN_WORDS = re.compile(
    r"(ba|da|z)?sh|python[\d.]*|env|exec|nohup|setsid|sudo|start|stop|restart|status|run|true|false|exit|echo|test|"
    r"null|dev|bin|usr|aux|kill|pkill|pgrep|pidof|grep|cat|sleep|case|esac|then|else|done|while|for|and|the|\d{1,3}"
)


def _paths(line: str, user: str | None) -> list[str]:
    account = system.account(user or "root")
    return [(account.pw_dir if home and account else "") + path for home, path in _PATH.findall(line)]


def _text(path: str) -> str:
    with suppress(OSError, ValueError):
        return str(reading.whole(path, _LONGEST_SCRIPT).decode()) if os.path.isfile(path) else ""
    return ""


def scripts_in(line: str, user: str | None) -> str:
    """The text of the shell scripts that a line names."""
    texts = ((path, _text(path)) for path in _paths(line, user))
    return "\n".join(text for path, text in texts if path.endswith(".sh") or re.match(r"#!.*sh\b", text))


def in_pid_files(line: str, user: str | None) -> dict[str, int | None]:
    """For each pid file that a line names, its process; or None if that has ended, or its id has gone to another."""
    found: dict[str, int | None] = {}
    for path in (each for each in _paths(line, user) if "pid" in os.path.basename(each).lower()):
        with suppress(OSError, ValueError):
            process, age = processes.read(int(_text(path))), time.time() - os.stat(path).st_mtime
            is_younger = process and clock.steady() - process.started < age - 5
            is_another = process and is_younger and not _is_named(process, words_of(line + _name_of(path)))
            found[path] = process.pid if process and process.pid > 1 and not is_another else None
    return found


def _name_of(pid_file: str) -> str:
    return " " + os.path.splitext(os.path.basename(pid_file))[0]


def words_of(line: str) -> set[str]:
    """Those that could tell one program from another."""
    words = re.findall(r"(?<![\w-])\w[\w.-]{2,}(?![\w./-])", re.sub(r"[\[\]]", "", line))
    return {word for word in words if not _PLAIN_WORDS.fullmatch(word)}


def _is_named(process: processes.Process, words: set[str]) -> bool:
    return any(word in argument for word in words for argument in (process.name, *process.argv))


def candidates(everyone: Table) -> Table:
    """Those that could be a resident: not the system's, not onlookers, and not ours."""
    ours, us = system.group_id(layout.GROUP), {os.getpid(), *processes.ancestors(os.getpid(), everyone)}
    return {
        pid: each
        for pid, each in everyone.items()
        if pid not in us
        and each.name not in liveness.ONLOOKERS
        and not _HOSTS.fullmatch(each.name)
        and not (len(each.argv) == 1 and each.name.endswith("sh") and each.argv[0].endswith("sh"))
        and (ours is None or system.group_of_process(pid) != ours)
    }


def named_by(commands: Sequence[Command], user: str | None, among: Table) -> dict[int, int]:
    """How many words each shares with these commands or their scripts, if any. Many will be others' processes."""
    line = " ".join(map(liveness.line_of, commands))
    said, in_scripts = words_of(line), words_of(scripts_in(line, user))
    shared = {
        pid: {word for word in said if _is_named(each, {word})} | (in_scripts & set(map(os.path.basename, each.argv)))
        for pid, each in among.items()
    }
    return {pid: len(words) for pid, words in shared.items() if words}


def serving(check: dict[str, Any]) -> set[int]:
    """Those that listen on the local port that a check asks."""
    with suppress(OSError, ValueError):
        tcp = str(check.get("tcp", ""))
        asked = urlsplit(check.get("http") or check.get("completion") or f"//{tcp if ':' in tcp else f':{tcp}'}")
        if asked.port and asked.hostname in (None, "localhost", "127.0.0.1", "::1", *system.addresses().values()):
            listed = processes.listeners().items()
            return {pid for address, pids in listed if address.endswith(f":{asked.port}") for pid in pids}
    return set()


def on_gpus() -> set[int]:
    with suppress(OSError):
        return {each["pid"] for each in gpus.processes()}
    return set()


def topmost(pids: Iterable[int], everyone: Table) -> set[int]:
    chosen = set(pids) & set(everyone)
    return {pid for pid in chosen if not processes.ancestors(pid, everyone) & chosen}


def hands_over(start: Command, user: str | None) -> bool:
    """Whether it may have another program start the script, in that program's own time."""
    line = liveness.line_of(start)
    return bool(_MANAGERS.search(f"{line}\n{scripts_in(line, user)}"))


def is_about_to_start(start: Command, user: str | None) -> bool:
    """Whether a shell, such as cron's for `@reboot sleep 30; start.sh`, is asleep before running this command."""
    line, everyone = liveness.line_of(start), processes.table()
    # `ctl start a` is not `ctl start b`.
    wanted = [word for word in line.split() if re.fullmatch(r"[\w./@+-]+", word) and words_of(word)]
    sleepers = {each.parent for each in everyone.values() if each.name == "sleep"}
    for shell in (everyone[pid] for pid in sleepers & set(everyone)):
        said = " ".join(shell.argv)
        before = said if system.is_shell_line(shell.argv) else ""
        for text in (before, scripts_in(said, user)):
            if wanted and all(os.path.basename(word) in text.partition("sleep")[2] for word in wanted):
                return True
    return False
