"""Reads the words of `vllm serve` as vLLM does."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sublet.engines.serve_flags import SECRET_FLAGS
from sublet.recipes.draft import Draft, Flag
from sublet.recipes.shell import Unexpanded
from sublet.trial.flags import spelt_out

NOT_EXPANDED = "only a shell could say what this is, and none was run"
_FLAG = re.compile(r"--?[A-Za-z][^\s=]*(=.*)?", re.DOTALL)
_SERVERS = ("vllm.entrypoints.openai.api_server", "vllm.entrypoints.api_server")
# Enough to tell a model that follows a switch from a flag's value.
_SWITCHES = ("enable-", "disable-", "enforce-", "trust-", "no-", "async-", "language-model-only")


def arguments_in(words: Sequence[str]) -> list[str] | None:
    """What follows the server's name, if this command is the server, whatever launches it."""
    for at, word in enumerate(words):
        if word in _SERVERS:
            return list(words[at + 1 :])
        if word.rpartition("/")[2] in ("vllm", "vllm.entrypoints.cli.main") and list(words[at + 1 : at + 2]) == [
            "serve"
        ]:
            return list(words[at + 2 :])
    return None


def grouped(words: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each flag with its values. The first has no name, and has what comes before any flag."""
    groups: list[tuple[str, list[str]]] = [("", [])]
    for word in words:
        if not _FLAG.fullmatch(word):
            groups[-1][1].append(word)
        else:
            name, is_joined, value = word.partition("=")
            groups.append((name, [type(word)(value)] if is_joined else []))
    return groups


def read(words: Sequence[str], draft: Draft) -> None:
    (_, first), *groups = grouped(words)
    if first:
        draft.model = first[0]
    for word in first[1:]:
        draft.drop(word, "it belongs to no flag")
    has_model = draft.model or any(said == "--model" for said, _ in groups)
    for said, values in groups:
        is_switch = spelt_out(said, True)[0].startswith(_SWITCHES)
        if not has_model and len(values) > (not is_switch) and "/" in values[-1] and "=" not in values[-1]:
            has_model = draft.model = values.pop()
        if isinstance(passed_on := values and values[-1], Unexpanded) and passed_on in ("$@", "$*"):
            draft.drop(values.pop(), NOT_EXPANDED)
        if said == "--model" and values:
            draft.model = values[0]
        elif any(isinstance(each, Unexpanded) for each in values):
            draft.drop(shown(said, values), NOT_EXPANDED)
        else:
            typed = [_typed(each, is_switch or "." in said) for each in values]
            add(draft, said, typed[0] if len(typed) == 1 else typed or True)


def add(draft: Draft, said: str, given: Any) -> None:
    """A flag that is given again replaces the earlier one."""
    name, value = spelt_out(said, given)
    if name.startswith("no-") and value is True:
        name, value = name.removeprefix("no-"), False
    if (earlier := draft.flags.pop(name, None)) and name.endswith("+"):
        value = f"{earlier.value},{value}"
    elif earlier and earlier.value != value:
        draft.drop(shown(earlier.said, earlier.value), f"a later {said} takes its place")
    draft.flags[name] = Flag(value, said)


def shown(said: str, value: Any) -> str:
    """For the list of what was dropped, which never holds a secret."""
    name = spelt_out(said, True)[0]
    values = [] if isinstance(value, bool) or name in SECRET_FLAGS else value if isinstance(value, list) else [value]
    text = " ".join([said, *(each if isinstance(each, str) else json.dumps(each, default=str) for each in values)])
    return text[:300] + f" (--{name})" * (name not in said)


def _typed(word: str, may_be_truth: bool) -> Any:
    """As YAML would show it, where that is written back to mean the same."""
    with suppress(ValueError, RecursionError):
        value = json.loads(word)
        is_number = type(value) in (int, float) and str(value) == word
        if is_number or isinstance(value, dict) or (isinstance(value, bool) and may_be_truth):
            return value
    return word
