"""Runs playbooks through ansible-runner."""

import configparser
import json
import locale
import os
import shlex
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sublet import paths, yaml_file
from sublet.playing import inventory_files, passwords, proxies
from sublet.playing.events import Events
from sublet.playing.events import Listener as Listener
from sublet.playing.events import Run as Run
from sublet_node import reading
from sublet_node.findings import Finding, refusal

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
    events = Events(listener, BRIEF)

    def poll() -> bool:
        """The runner calls this five times a second, and kills Ansible if it returns true."""
        events.say_if_due()
        return events.must_be_killed(cancelled())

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
            cancel_callback=poll,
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


def heeded_signals() -> list[signal.Signals]:
    """A signal that is being ignored stays so: nohup's, or any during a rollback."""
    return [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _stoppable(events: Events) -> Iterator[None]:
    heeded = heeded_signals() if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, events.stop) for number in heeded}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
