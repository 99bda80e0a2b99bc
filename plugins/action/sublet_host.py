"""Validates a host's sublet_* variables against the role's argument spec. Needs only ansible-core.

Ansible's own validation would leave `needs: stt` a string and let a misspelt variable pass.
"""

import difflib
import ipaddress
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

HOME = Path(__file__).resolve().parents[2]
sys.path.append(str(HOME / "plugins" / "module_utils"))
# Every play loads this action first, so those that archive weights find our package under any Ansible.
if not find_spec("sublet"):
    sys.path.append(str(HOME / "src" if (HOME / "src").is_dir() else HOME.parents[1]))

from sublet_node import durations, layout, system  # noqa: E402
from sublet_node.findings import WAIVABLE, Finding, Refusal  # noqa: E402
from sublet_node.lease import lease  # noqa: E402
from sublet_node.residents import residents  # noqa: E402

SPEC = yaml.safe_load((HOME / "roles/sublet/meta/argument_specs.yml").read_text())["argument_specs"]["host"]
RESULTS = {"sublet_host", "sublet_facts", "sublet_trial"}
SECRETS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "RAY_AUTH_TOKEN", "VLLM_API_KEY")
# Folders end up in file:// URLs, shebang lines and PATH.
PLAIN_PATH = re.compile(r"(/[\w.+@-]+)+")


def _problems(given: dict[str, Any], host: dict[str, Any]) -> Iterator[str]:
    gpus = given["sublet_gpus"]
    if not isinstance(gpus, list) or len(set(host["gpus"])) < len(gpus) or min(host["gpus"], default=0) < 0:
        yield f"sublet_gpus lists each GPU's index once, like [0, 1], not {gpus!r}"
    for name in ("store", "environment", "cuda_home"):
        if host[name] is not None and not PLAIN_PATH.fullmatch(host[name]):
            yield f"sublet_{name} must be an absolute path of letters, digits and ._+@-, not {host[name]!r}"
    if (archive := host["archive"]) is not None:
        if not archive.startswith("/"):
            yield f"sublet_archive is an absolute path, in the variables of the node that has it, not {archive!r}"
        elif Path(os.path.normpath(archive)).is_relative_to(host["store"]):
            yield "sublet_archive must be outside sublet_store"
    for name, least in (("reserve", 0), ("rate_limit", 100_000)):
        try:
            if host[name] is not None and system.size(host[name]) < least:
                yield f"sublet_{name} must be at least 100kB, not {host[name]}"
        except ValueError as error:
            yield f"sublet_{name}: {error}"
    if not re.fullmatch(r"[a-z_][\w-]{0,31}", host["user"] or ""):
        yield f"sublet_user is not a user name: {host['user']!r}"
    if not host["fabric_interface"]:
        yield "sublet_fabric_interface is not set; `ip -br address` on the node lists its interfaces"
    for network in (each for each in host["allow"] if each != "any"):
        try:
            ipaddress.ip_network(network.replace("%", "?"), strict=False)  # systemd takes no scope.
        except ValueError:
            yield f"sublet_allow lists addresses and networks, like 192.168.1.0/24, or any; not {network!r}"
    if not 1024 <= host["ray_port"] <= 64000:
        yield f"sublet_ray_port must be from 1024 to 64000, not {host['ray_port']}"
    for name, least in (("fuse", lease.SHORTEST_RENEWAL), ("grace", 1), ("settle", 1), ("boot_wait", 1)):
        try:
            if durations.seconds(host[name]) < least:
                yield f"sublet_{name} must be at least {least}s, not {host[name]}"
        except ValueError as error:
            yield f"sublet_{name}: {error}"
    if not isinstance(host["notify"], str | list | None):
        yield f"sublet_notify is a shell line or an argument list, not {host['notify']!r}"
    for name in set(host["waive"]) - set(WAIVABLE):
        [nearest] = difflib.get_close_matches(name, WAIVABLE, 1, 0)
        yield f"sublet_waive: {name} cannot be waived; did you mean {nearest}?"
    for name, value in host["env"].items():
        if name in SECRETS:
            yield f"sublet_env may not hold {name}: it is written to a script that others can read"
        elif not re.fullmatch(r"[A-Za-z_]\w*", str(name)) or not isinstance(value, str | int | float):
            yield f"sublet_env: {name} must be a variable's name with one value"
        elif isinstance(value, bool):
            yield f"sublet_env: put the value of {name} in quotes; YAML reads it as {value}"


def _with_seconds(declared: Any) -> Any:
    """A resident's timeout may have a unit. Ansible's validator reports any other mistake."""

    def converted(resident: Any) -> Any:
        with suppress(KeyError, TypeError, ValueError):
            if not str(resident["timeout"]).isdecimal():
                return {**resident, "timeout": durations.seconds(resident["timeout"])}
        return resident

    return list(map(converted, declared)) if isinstance(declared, list) else declared


def _with_suggestion(problem: str) -> str:
    """Ansible lists every key that there is, of any depth, for one that it does not know."""
    if not (unknown := re.fullmatch(r"(sublet_.*?)\. Supported parameters include: (.*)\.", problem, re.DOTALL)):
        return problem
    hints = []
    for key in unknown[1].split(", "):
        *above, name = key.split(".")
        options = SPEC["options"]
        for each in above:
            options = options.get(each, {}).get("options", options)
        hints.append(f"{key} is not a key; did you mean {difflib.get_close_matches(name, options, 1, 0)[0]}?")
    return " ".join(hints)


def _fix(problem: str, task_vars: Any) -> str:
    try:
        from sublet.playing import inventory_files
    except ImportError:  # restore_services.yml runs from the playbooks, plugins and roles alone.
        return "Correct the inventory; docs/reference/settings.md lists the variables."
    variable, node = re.search(r"sublet_\w+", problem), task_vars["inventory_hostname"]
    sources = map(Path, task_vars["ansible_inventory_sources"]) if variable else []
    files = (inventory_files.setting(each, node, variable[0]) for each in sources if variable and each.exists())
    return f"Correct {next(filter(None, files), 'the inventory')}; docs/reference/settings.md lists the variables."


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        try:
            host = self._validated(task_vars)
            residents.validate(host["residents"])
        except Refusal as refusal:
            return refusal.result()
        heads = task_vars["groups"].get("head", [])
        places = {name.lower(): value for name, value in vars(layout).items() if name.isupper()}
        return {
            **host,
            **{name: durations.seconds(host[name]) for name in ("fuse", "grace", "settle", "boot_wait")},
            **{name: host[name] and system.size(host[name]) for name in ("reserve", "rate_limit")},
            "archive": host["archive"] and os.path.normpath(host["archive"]),
            "head": heads[0],
            "is_head": task_vars["inventory_hostname"] in heads,
            "layout": places,
        }

    def _validated(self, task_vars: Any) -> dict[str, Any]:
        options = SPEC["options"]
        given = {name: self._templar.template(task_vars[name]) for name in options}
        given = {name: options[name].get("default") if value is None else value for name, value in given.items()}
        given["sublet_residents"] = _with_seconds(given["sublet_residents"])
        checked = ArgumentSpecValidator(options).validate({k: v for k, v in given.items() if v is not None})
        host = {name.removeprefix("sublet_"): value for name, value in checked.validated_parameters.items()}
        if len(task_vars["groups"]["all"]) == 1:  # One machine needs no fabric.
            host["fabric_interface"] = host.get("fabric_interface") or "lo"
        problems = [_with_suggestion(each) for each in checked.error_messages] or list(_problems(given, host))
        for name in task_vars:
            if name.startswith("sublet_") and name not in options and name not in RESULTS:
                close = difflib.get_close_matches(name, options, n=1, cutoff=0)
                problems.append(f"{name} is not a host variable; did you mean {close[0]}?")
        if len(task_vars["groups"].get("head", [])) != 1:
            problems.append("The group `head` must hold exactly one node")
        if problems:
            raise Refusal(*(Finding("bad-inventory", problem, _fix(problem, task_vars)) for problem in problems))
        return host
