"""Finds the server in shell text: `vllm serve`, alone or in a container."""

import re
from collections.abc import Sequence

from sublet.recipes import serve_line, shell
from sublet.recipes.draft import Draft, unusable

_SWITCHES = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|init|privileged|read-only|publish-all|quiet|replace|no-healthcheck"
    r"|oom-kill-disable|sig-proxy|disable-content-trust|rmi|no-hosts)"
)
# sublet runs a container in its own way, and these ask for nothing more.
_SEEN_TO = {"--gpus", "--runtime", "--ipc", "--shm-size", "--network", "--net", "--name", "--ulimit", "--pull"}
_SEEN_TO |= {"--rm", "--detach", "--interactive", "--tty", "--init", "--entrypoint", "-d", "-i", "-t", "-it", "-ti"}
_WHY = {
    **dict.fromkeys(("-p", "--publish"), "the server listens on the head's loopback; reach it with trial.tunnel"),
    **dict.fromkeys(
        ("-v", "--volume", "--mount"), "the container gets the staged weights and files, and no other folder"
    ),
    "--env-file": "put its variables under env, and no secret",
    "--privileged": "the container runs unprivileged",
}
NOT_RUN = "sublet runs no shell commands; give a change to Python files under patches, or a build under runtime"


def read(text: str, draft: Draft, depth: int = 0) -> bool:
    """Whether it has a server."""
    found = False
    for command in shell.commands(text):
        if found and serve_line.arguments_in(command.words) is not None:
            draft.drop(
                f"another server, with {flags_in(command.words)}", "a trial has one, which sublet spreads itself"
            )
        elif not found and _is_container(command.words):
            found = _container(command.words[command.words.index("run") + 1 :], draft, depth)
        elif not found and (found := _server(command.words, draft, depth)):
            draft.env |= command.env
        elif command.words[0] not in ("set", "echo", "cd", "true"):
            draft.drop(" ".join(command.words[:2])[:100] + " ..." * (len(command.words) > 2), NOT_RUN)
    return found


def flags_in(words: Sequence[str]) -> str:
    return " ".join(said for said, _ in serve_line.grouped(words)[1:]) or "no flags"


def _is_container(words: Sequence[str]) -> bool:
    return words[0].rpartition("/")[2] in ("docker", "podman", "nerdctl") and "run" in words[1:3]


def _server(words: Sequence[str], draft: Draft, depth: int) -> bool:
    if (arguments := serve_line.arguments_in(words)) is not None:
        serve_line.read(arguments, draft)
        return True
    lines = [words[at + 1] for at, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c", word)]
    return depth < 3 and bool(lines) and words[0].endswith("sh") and read(lines[0], draft, depth + 1)


def _container(words: Sequence[str], draft: Draft, depth: int) -> bool:
    rest, entrypoint = list(words), list[str]()
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        option, is_joined, value = word.partition("=")
        if re.match(r"-[evp][^=]", word):
            option, value = word[:2], word[2:]
        elif not (is_joined or _SWITCHES.fullmatch(option)) and rest:
            word = value = rest.pop(0)
        entrypoint = shell.split(value) if option == "--entrypoint" else entrypoint
        container_option(option, type(word)(value), draft)
    if not rest:
        raise unusable("The docker run line names no image")
    return in_container(rest[0], [*entrypoint, *rest[1:]], draft, depth)


def container_option(option: str, value: str, draft: Draft) -> None:
    if option in ("-e", "--env"):
        name, is_set, setting = value.partition("=")
        draft.env[name] = type(value)(setting) if is_set else shell.Unexpanded(f"${name}")
    elif option not in _SEEN_TO:
        if option in ("-v", "--volume") and ":" in value:
            source, target, *_ = value.split(":")
            draft.mounts[target.rstrip("/")] = re.sub(r"^\$(\(pwd\)|\{PWD\}|PWD)", ".", source)
        draft.drop(f"{option} {value}".strip(), _WHY.get(option, "sublet sets up the container itself"))


def in_container(image: str, words: Sequence[str], draft: Draft, depth: int = 0) -> bool:
    """The entrypoint of vLLM's images is the server, so the words may be its arguments alone."""
    if not _server(words, draft, depth):
        is_other = words and re.fullmatch(r"(.*/)?(\w*sh|python[\d.]*|sleep|sglang|llama-server)", words[0])
        if is_other or "vllm" not in image.lower():
            return False
        serve_line.read(words[words[:1] == ["serve"] :], draft)
    draft.image = image
    return True
