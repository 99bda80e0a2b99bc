"""invoke's own flags. They steer its shell commands, and no task runs one, so each is honoured or refused."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from invoke import Collection, Config, Program
from invoke.exceptions import ParseError
from invoke.parser import Parser

from sublet.tasks import overview
from sublet_node.findings import Finding, Refusal, refusal

# Each flag's setting, which a file or a variable can also give, and what to do instead.
REFUSED = {
    "echo": ("run", "echo", "Each step is a playbook, which ansible-playbook -v runs with more output."),
    "pty": ("run", "pty", "No task needs a terminal of its own."),
    "hide": ("run", "hide", "Redirect standard output for the result, or standard error for the progress."),
    "warn-only": ("run", "warn", "A trial's waive key turns a finding into a warning."),
    "command-timeout": ("timeouts", "command", "--lease limits a loan, and ANSIBLE_TASK_TIMEOUT each wait for a node."),
    "prompt-for-sudo-password": ("sudo", "password", "ANSIBLE_BECOME_ASK_PASS=1 asks for the nodes' sudo password."),
}
_SPELT = [f"--{name}" for name in REFUSED]
# After a task's name, invoke accepts these and does nothing about them.
_ONLY_FIRST = ("version", "print-completion-script", "debug", "write-pyc", "collection", "search-root")
_ONLY_WITH_LIST = ("list-depth", "list-format")
_RUN_NO_TASK = {"help", "list", "complete"}


def check_line(words: Sequence[str], namespace: Collection) -> None:
    """Before invoke acts on a command line, since it tells a task only of some flags, and prompts for one."""
    core = Program().initial_context
    try:
        first = Parser(initial=core, ignore_unknown=True).parse_argv(list(words))
    except (ParseError, ValueError):  # invoke will say what is wrong.
        return
    word = next(iter(first.unparsed), "-")
    if not word.startswith("-") and word not in namespace and not _RUN_NO_TASK & _given(first[0]).keys():
        raise overview.unknown(word, namespace)
    try:
        late, *tasks = map(_given, Parser(namespace.to_contexts(), core).parse_argv(first.unparsed))
    except (ParseError, ValueError) as error:
        # In `trial.extend --dry --lease 2h`, invoke takes the flag for the required value, and blames the 2h.
        if flag := next((each for each in first.unparsed if each in ("--dry", "-R", *_SPELT)), None):
            fix = f"Correct that, or put {flag} before the task's name."
            raise refusal("bad-argument", f"The line cannot be read, and nothing was changed: {error}", fix) from error
        return
    early = _given(first[0])
    if not tasks or _RUN_NO_TASK & {*early, *late} or early.keys() & {"version", "print-completion-script"}:
        return
    if mistakes := [Finding("bad-argument", *each) for each in _mistakes(early | late, late, first.remainder)]:
        raise Refusal(*mistakes)


def _given(context: Any) -> dict[str, Any]:
    return {name: flag.value for name, flag in context.args.items() if flag.got_value}


def _mistakes(given: dict[str, Any], late: dict[str, Any], remainder: str) -> Iterator[tuple[str, str]]:
    for name, value in given.items():
        if name in REFUSED:
            yield f"--{name} is for invoke's shell commands, and no task runs one", f"Leave it out. {REFUSED[name][2]}"
        elif name in _ONLY_FIRST and name in late:
            yield f"--{name} has no effect after a task's name", "Put it before the name, or leave it out."
        elif name in _ONLY_WITH_LIST:
            yield f"--{name} has no effect without --list", "Leave it out."
        elif name == "config" and not os.path.isfile(os.path.expanduser(value)):
            yield f"There is no configuration file {value!r}", "Correct --config."
    if remainder:
        yield f"No task reads what follows --, which is {remainder!r}", "Leave out the --."


def applied(config: Config, options: dict[str, Any], has_check: bool) -> dict[str, Any]:
    """A task's options, once invoke's settings have had their say, from whichever flag, variable or file."""
    from sublet import console

    for section, key, instead in REFUSED.values():
        if value := config[section][key]:
            said = f"invoke's setting {section}.{key} is for its shell commands, and no task runs one"
            # What an account sets for all its projects must not keep the nodes on loan.
            if value != Config()[section][key]:
                fix = f"Unset INVOKE_{section.upper()}_{key.upper()}, or take it out of invoke's configuration file."
                raise refusal("bad-argument", said, f"{fix} {instead}")
            console.say(f"Note: {said}.")
    if not config.run.dry:
        return options
    if not has_check:
        fix = "Leave out --dry, and unset INVOKE_RUN_DRY and run.dry in invoke's configuration, to run it for real."
        raise refusal("bad-argument", "This task has no dry run; nothing was changed", fix)
    return options | {"check": True}
