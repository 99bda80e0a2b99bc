"""A stopped container is lost to `docker container prune`, so a script that makes it again is kept while it is down."""

from __future__ import annotations

import json
import os
import shlex
from typing import Any

from .. import files, layout, system
from ..records import Entry
from . import containers

_HEADING = """\
#!/bin/sh
# Makes the container {name} as it was before a sublet loan, and starts it. It may hold secrets.
# Its volumes are used again, unless they were pruned too. What it wrote outside them is lost.
set -eu
"""


def keep(loan: str, engine: str, user: str | None, container: containers.Container) -> str:
    """The script's path, which only root can read."""
    path = f"{layout.LEDGER}/containers/{'-'.join(filter(None, (loan, engine, user, container.name)))}.sh"
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    files.replace(files.resolved(path), script(engine, user, container).encode(), 0o600)
    return path


def script(engine: str, user: str | None, container: containers.Container) -> str:
    session = [f"{name}={value}" for name, value in system.login_environment(user).items()]
    owner = f"{shlex.join(['runuser', '--user', user, '--', 'env', *session])} " if user else ""
    shown, name = container.shown, shlex.quote(container.name)
    if command := shown.get("Config", {}).get("CreateCommand"):
        lines = [owner + shlex.join(command)]
    else:
        image, url = (
            shlex.quote(container.image),
            shlex.quote(f"http://localhost/containers/create?name={container.name}"),
        )
        lines = [
            f"{owner}{engine} image inspect {image} > /dev/null || {owner}{engine} pull {image}",
            f"socket=$({owner}docker context inspect --format '{{{{.Endpoints.docker.Host}}}}')",
            f'curl --silent --show-error --unix-socket "${{socket#unix://}}" {url} \\',
            "  --header 'Content-Type: application/json' --data-binary @- <<'JSON'",
            json.dumps(_request(shown)),
            "JSON",
        ]
    record = f"# What {engine} said of it: {json.dumps(shown)}"
    return _HEADING.format(name=name) + "\n".join([*lines, f"{owner}{engine} start {name}", record, ""])


def _request(shown: dict[str, Any]) -> dict[str, Any]:
    """Docker's own settings go back as they are, which no list of flags could match."""
    host = shown.get("HostConfig", {})
    named = {each.split(":")[1] for each in host.get("Binds") or []} | {e["Target"] for e in host.get("Mounts") or []}
    volumes = (
        each for each in shown.get("Mounts", []) if each["Type"] == "volume" and each["Destination"] not in named
    )
    networks = shown.get("NetworkSettings", {}).get("Networks") or {}
    endpoints = {
        name: {key: each.get(key) for key in ("Aliases", "IPAMConfig", "Links")} for name, each in networks.items()
    }
    return {
        **shown.get("Config", {}),
        "HostConfig": {
            **host,
            "Binds": [*(host.get("Binds") or []), *(f"{e['Name']}:{e['Destination']}" for e in volumes)],
        },
        "NetworkingConfig": {"EndpointsConfig": endpoints},
    }


def advice(entry: Entry) -> str:
    """Follows the news that the container has been removed. A project's networks may have gone with it."""
    ways = [entry.get("compose_up"), entry.get("remake") and f"sudo sh {shlex.quote(entry['remake'])}"]
    return f". To make it again, run on the node: {', or else: '.join(filter(None, ways))}" if any(ways) else ""
