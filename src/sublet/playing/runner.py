"""Runs a playbook through ansible-runner, and gathers results and findings from its events."""

import configparser
import json
import locale
import os
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sublet import paths, wording, yaml_file
from sublet.playing import inventory_files, passwords, proxies
from sublet_node import reading
from sublet_node.findings import Finding, Refusal, refusal
from sublet_node.serving.logs import COLOUR

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A slip that Ansible can read past must not keep the nodes on loan.
GIVING_BACK = ("teardown", "renew")
MOST_RESULT_BYTES = 256 << 20
# The seconds that one task may take on a node. SSH's keep-alives notice only a node that has gone, not one that hangs.
BRIEF, USUAL, LONG = 300, 3600, 48 * 3600
PATIENCE = {
    **dict.fromkeys(("inventory", "inspect", "status", "extend", "renew"), BRIEF),
    **dict.fromkeys(
        ("runtime", "stage", "weights", "remove", "smoke", "serve", "bench", "quality", "trace", "ask"), LONG
    ),
}
_TASK_ENDS = ("runner_on_ok", "runner_on_failed", "runner_on_skipped", "runner_on_unreachable")


@dataclass
class Run:
    # By node, then by module or action: its latest result.
    results: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    changed: bool = False

    def of(self, action: str) -> dict[str, Any]:
        return {node: done[action] for node, done in sorted(self.results.items()) if action in done}

    def checked(self) -> "Run":
        if self.findings:
            raise Refusal(*self.findings, warnings=self.warnings)
        return self

    def outcome(self) -> dict[str, Any]:
        """The JSON keys of any step."""
        return {"changed": self.changed, "warnings": [each.to_json() for each in self.warnings]}


@dataclass(frozen=True)
class Listener:
    doing: Callable[[str], None] = lambda _: None  # passing: the task under way
    note: Callable[[str], None] = lambda _: None  # worth keeping on the screen
    finished: Callable[[bool], None] = lambda _: None  # a playbook has passed; whether it changed anything
    after: float = 0  # `doing` hears of a task once it has lasted this many seconds


def configuration() -> Path:
    own = paths.site() / "ansible.cfg"
    return Path(os.environ.get("ANSIBLE_CONFIG") or (own if own.is_file() else paths.home() / "ansible.cfg"))


def _settings() -> configparser.ConfigParser:
    settings, file = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",)), configuration()
    try:
        with suppress(FileNotFoundError, IsADirectoryError):
            settings.read_string(os.fsdecode(reading.whole(file, yaml_file.MOST_BYTES)), file.name)
    except (OSError, configparser.Error) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:300]
        raise refusal("bad-inventory", f"{file} cannot be read: {cause}", "Correct that file.") from error
    return settings


def is_unnamed(given: str | None) -> bool:
    """Whether only the shipped settings name an inventory: outside any site, with no flag and no variable."""
    named = given or os.environ.get("ANSIBLE_INVENTORY") or os.environ.get("ANSIBLE_CONFIG")
    return not named and not (paths.site() / "ansible.cfg").is_file()


def find_inventory(given: str | None) -> Path:
    """Ansible's own setting, unless one is given."""
    if given == "":  # A shell variable that was not set must not choose other machines.
        raise refusal("bad-inventory", "--inventory is empty", "Pass --inventory with a folder or a file.")
    settings = _settings()
    if named := given or os.environ.get("ANSIBLE_INVENTORY"):
        path = Path(os.path.expanduser(named))
    else:
        default = settings.get("defaults", "inventory", fallback="/etc/ansible/hosts")
        path = configuration().parent / os.path.expanduser(default)
    if not os.path.exists(path):
        raise refusal("bad-inventory", f"There is no inventory {path}", "Pass --inventory with a folder or a file.")
    return path.resolve()


def play(
    names: Sequence[str],
    inventory: Path,
    listener: Listener,
    check: bool = False,
    cancelled: Callable[[], bool] = lambda: False,
    **variables: Any,
) -> Run:
    """Runs playbooks until one fails, in one process: Ansible takes seconds to start and to pack its modules.

    Raises KeyboardInterrupt if asked to stop, once Ansible and its workers have.
    """
    import ansible_runner  # slow to import

    inventory_files.check(inventory, repeats=names[0] in GIVING_BACK)
    events = _Events(listener)
    *earlier, last = (str(paths.home() / "playbooks" / f"{name}.yml") for name in names)
    with tempfile.TemporaryDirectory(prefix="sublet-") as scratch, _stoppable(events):
        arguments = [
            "--inventory",
            str(inventory),
            "--extra-vars",
            f"@{_write_variables(scratch, variables)}",
        ]
        runner = ansible_runner.interface.init_runner(
            private_data_dir=scratch,
            project_dir=os.getcwd(),
            playbook=last,
            cmdline=shlex.join(arguments + ["--check"] * check + earlier),
            envvars=_environment() | {"ANSIBLE_TASK_TIMEOUT": str(_patience(names))},
            passwords=passwords.answers(),
            suppress_env_files=True,
            status_handler=_forget_environment,
            quiet=True,
            fact_cache_type="memory",
            settings={"pexpect_timeout": 0.2},
            event_handler=events.handle,
            cancel_callback=lambda: events.must_be_killed(cancelled()),
        )
        _keep_token_out_of_artifacts(runner.config.env, scratch)
        if "ANSIBLE_HOST_KEY_CHECKING" not in os.environ:  # The runner turns it off, whatever ansible.cfg says.
            runner.config.env.pop("ANSIBLE_HOST_KEY_CHECKING", None)
        runner.run()
    if events.stopped:
        raise KeyboardInterrupt
    events.account(finished=not runner.rc)
    if not events.run.findings and (runner.rc or not events.run.results):
        said = "\n".join(events.output[-12:]) or "it found no node to run on"
        id = "task-failed" if events.run.results else "bad-inventory"
        events.run.findings.append(Finding(id, f"Ansible stopped: {said}", f"Check {inventory}."))
    return events.run


def _patience(names: Sequence[str]) -> int:
    """Ansible's own setting, if the operator has one."""
    own = os.environ.get("ANSIBLE_TASK_TIMEOUT") or _settings().get("defaults", "task_timeout", fallback="")
    return int(own) if own.isdecimal() else max(PATIENCE.get(name, USUAL) for name in names)


def _environment() -> dict[str, str]:
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "ANSIBLE_CONFIG": str(configuration()),
        # The site's configuration may be for other work, or name an installation that has gone.
        "ANSIBLE_ROLES_PATH": str(paths.home() / "roles"),
        "ANSIBLE_LIBRARY": str(paths.home() / "plugins/modules"),
        "ANSIBLE_MODULE_UTILS": str(paths.home() / "plugins/module_utils"),
        "ANSIBLE_ACTION_PLUGINS": str(paths.home() / "plugins/action"),
        "ANSIBLE_CALLBACK_PLUGINS": str(paths.home() / "plugins/callback"),
        "ANSIBLE_CONNECTION_PLUGINS": str(paths.home() / "plugins/connection"),
        "ANSIBLE_TRANSPORT": os.environ.get("ANSIBLE_TRANSPORT", "sublet_warm"),
        "ANSIBLE_GATHERING": "explicit",
        "ANSIBLE_NOCOLOR": "1",
        # The runner empties a result over 700 kB, or every result, as these tell it, and says nothing.
        "MAX_EVENT_RES": str(MOST_RESULT_BYTES),
        "RUNNER_OMIT_EVENTS": "False",
        "RUNNER_ONLY_FAILED_EVENTS": "False",
        "PYTHONWARNINGS": "ignore",
        **proxies.as_variables(),
        # On macOS, a forked worker that calls the system's frameworks crashes without this.
        "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "SUBLET_RUNS": str(paths.runs()),
        # Ansible refuses to start in any other encoding.
        **({} if locale.getencoding().upper() in ("UTF-8", "UTF8") else {"LC_ALL": "C.UTF-8"}),
    }


def _keep_token_out_of_artifacts(environment: dict[str, str], scratch: str) -> None:
    """The runner writes its whole environment into an artifact. The hub's client also reads a file."""
    tokens = [environment.pop(name, "") for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")]
    if token := next(filter(None, tokens), None):
        path = Path(scratch, "hub-token")
        path.touch(mode=0o600)
        path.write_text(token)
        environment["HF_TOKEN_PATH"] = str(path)


def _forget_environment(status: dict[str, Any], runner_config: Any) -> None:
    """Any other variable may hold a secret too, and a controller that is killed leaves its artifacts behind."""
    if status["status"] == "running":
        Path(runner_config.artifact_dir, "command").unlink(missing_ok=True)


def _write_variables(folder: str, variables: dict[str, Any]) -> Path:
    """Text is marked unsafe, or Ansible would evaluate a prompt or a path that holds {{ braces }}."""
    path = Path(folder, "variables.json")
    path.write_text(json.dumps(_marked(variables)))
    return path


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _marked(each) for name, each in value.items()}
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


class _Events:
    def __init__(self, listener: Listener) -> None:
        self.listener, self.run = listener, Run()
        self.began, self.never_started = time.monotonic(), False
        self.awaited: dict[tuple[str, str], str] = {}  # what has begun and not ended, by node and task
        self.lost: dict[str, str] = {}  # by node
        self.output: list[str] = []
        self.pid: int | None = None
        self.unsaid: tuple[str, float] | None = None  # what is under way, and when to say so
        self.stopped = self.playbook_changed = False

    def stop(self, *_: Any) -> None:
        """Ansible passes SIGTERM on to its workers. The runner's own way, SIGKILL, would leave them running."""
        self.stopped = True
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGTERM)

    def _doing(self, what: str, after: float = 0) -> None:
        self.unsaid = (what, time.monotonic() + after)
        self._say_if_due()

    def _say_if_due(self) -> None:
        if self.unsaid and time.monotonic() >= self.unsaid[1]:
            self.listener.doing(self.unsaid[0])
            self.unsaid = None

    def must_be_killed(self, cancelled: bool) -> bool:
        """The runner asks five times a second."""
        self._say_if_due()
        if cancelled and not self.stopped:
            self.stop()
        # An inventory script can hang, and no task's limit applies to it.
        self.never_started = self.pid is None and time.monotonic() - self.began > BRIEF
        return (self.stopped and self.pid is None) or self.never_started

    def account(self, finished: bool) -> None:
        """A node with a result missing has none, like one that was not reached: nothing is made of half of them."""
        if self.never_started:
            self.output.append("it did not finish reading the inventory in time")
        if finished:  # Else Ansible's failure is reported, and may be why a task has no end.
            self.lost |= {node: task for (node, _), task in self.awaited.items()}
        for node, task in self.lost.items():
            self.run.results.pop(node, None)
            message = f"{task}: its result did not reach this command, so what was done or found is unknown"
            fix = f"Make room in {tempfile.gettempdir()} if it is full, and run this command again."
            self._add(Finding("result-lost", message, fix, node))

    def _track(self, kind: str | None, node: str, data: dict[str, Any]) -> None:
        """The runner passes each event through a file, and goes on if that fails."""
        key = (node, data.get("task_uuid", "")) if node else ("", "")
        if kind in ("runner_on_start", "playbook_on_start"):
            self.awaited[key] = data.get("task", "The playbook")
        elif kind in (*_TASK_ENDS, "playbook_on_stats"):
            self.awaited.pop(key, None)
        action = data.get("task_action", "").rpartition(".")[2]
        if kind == "runner_on_ok" and not data.get("res") and action.startswith(("sublet_", "set_fact")):
            self.lost[node] = data["task"]

    def handle(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        node, result = data.get("host", ""), data.get("res") or {}
        self._track(kind, node, data)
        if kind == "playbook_on_start":
            self.pid = event.get("pid")
            if self.stopped:
                self.stop()
        elif kind == "playbook_on_stats" and not self.run.findings:
            self.unsaid = None
            self.listener.finished(self.playbook_changed)
            self.playbook_changed = False
        elif kind == "playbook_on_task_start":
            self._doing(data["task"].rpartition(" | ")[2].rpartition(" : ")[2], self.listener.after)
        elif kind == "runner_retry" and result.get("progress"):
            self._doing(result["progress"])
        elif kind == "runner_on_ok":
            self._succeeded(node, data["task_action"].rpartition(".")[2], result)
        elif kind == "runner_on_failed":
            self._failed(node, data["task"], result)
        elif kind == "runner_on_unreachable":
            said = str(result.get("msg", "")).rpartition("via ssh:")[2].strip() or "the connection was closed"
            fix = "See that ssh reaches it without a prompt, then run this command again."
            self._add(Finding("unreachable", f"SSH failed: {said}", fix, node))
        elif kind in ("verbose", "error", "warning") and (line := COLOUR.sub("", event["stdout"]).strip()):
            if line.startswith("sublet: "):
                self.listener.note(line.removeprefix("sublet: "))
            elif line.startswith("sublet> "):
                self._doing(line.removeprefix("sublet> "))
            else:
                self.output.append(line)
        return False  # The runner then keeps no copy of the event.

    def _succeeded(self, node: str, action: str, result: dict[str, Any]) -> None:
        self.run.results[node][action] = result
        if result.get("changed"):
            self.run.changed = self.playbook_changed = True
        self._warned(node, result)
        if action == "debug" and (said := result.get("msg")):
            for line in said if isinstance(said, list) else [said]:
                self.listener.note(f"{node}: {line}")

    def _failed(self, node: str, task: str, result: dict[str, Any]) -> None:
        self._warned(node, result)
        for failure in [each for each in result.get("results", []) if each.get("failed")] or [result]:
            if waited := failure.get("timedout"):
                message = f"{task}: the node gave no result within {waited['period']} s, and may still be at work"
                fix = "Look at the node, then run this command again. ANSIBLE_TASK_TIMEOUT sets the seconds to wait."
                self._add(Finding("unreachable", message, fix, node))
                continue
            said = str(failure.get("stderr") or failure.get("msg") or "its output is hidden").strip()[-1500:]
            if failure.get("rc") and failure.get("stdout"):  # a script run through a terminal has no stderr
                said = str(failure["stdout"]).strip()[-1500:]
            unforeseen = Finding("task-failed", f"{task}: {said}", "Remove the cause and run this command again.")
            for finding in failure.get("findings") or [unforeseen.to_json()]:
                if (found := Finding.from_json(finding, node)).stops:
                    self._add(found)

    def _warned(self, node: str, result: dict[str, Any]) -> None:
        for warning in (Finding.from_json(each, node) for each in result.get("findings", [])):
            if not warning.stops and warning not in self.run.warnings:
                self.run.warnings.append(warning)
                self.listener.note(f"Warning: {wording.finding(warning)}".replace("\n", "\n      "))

    def _add(self, finding: Finding) -> None:
        if finding not in self.run.findings:
            self.run.findings.append(finding)


def heeded_signals() -> list[signal.Signals]:
    """A signal that is being ignored stays so: nohup's, or any during a rollback."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _stoppable(events: _Events) -> Iterator[None]:
    heeded = heeded_signals() if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, events.stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
