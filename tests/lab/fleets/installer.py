"""A fleet as its node's owner would set it up, in shell, and as the operator would declare it."""

import json
from pathlib import Path
from shlex import quote

from fleets.generator import COMPOSE, CONTAINER, SCRIPT, SOCKET, TIES, UNITS, USER_UNIT

HOME = "/srv/fleet"
STATE = f"{HOME}/state"
USER = "lodger"
IMAGE = "localhost/tenant"
UNIT_FILES = "/usr/local/lib/systemd"  # Not /etc, where a mask goes.
STOP_SECONDS = 40  # what the owner allows each
RESTART_SECONDS = 12  # long enough for quiet to begin
CRON_SECONDS = 16  # longer than a tick

PRELUDE = f"""
unset LC_ALL
umask 022  # cron ignores a file that a group can write
cd /
as_user() {{ runuser -u {USER} -- env XDG_RUNTIME_DIR="/run/user/$(id -u {USER})" "$@"; }}
listening() {{
  for _ in $(seq 300); do [ -z "$(ss -Hltn "sport = :$1")" ] || return 0; sleep 0.2; done
  echo "nothing listens on $1" >&2; return 1
}}
"""


def declaration(resident):
    name, url = resident.name, f"http://127.0.0.1:{resident.port}/"
    declared = {"name": name, "timeout": STOP_SECONDS}
    if resident.check:
        checks = {"http": url, "tcp": str(resident.port), "command": f"busybox wget -q -O /dev/null {url}"}
        declared["check"] = {resident.check: checks[resident.check]}
    if resident.has("needs"):
        declared["needs"] = [next(iter(resident.members.values()))[1]]
    if resident.kind == USER_UNIT or resident.has("not root's"):
        declared["user"] = USER
    if resident.kind in (CONTAINER, COMPOSE):
        declared[resident.kind] = name
    if resident.kind == SCRIPT:
        declared["stop"] = f"{HOME}/control stop {name}"
        start = "resident" if resident.has("stays in the foreground") else "control start"
        declared["start"] = f"{HOME}/{start} {name}"
        if not resident.has("has no test"):
            declared["running"] = _running_test(resident)
    return declared


def _running_test(resident):
    name = resident.name
    if resident.has("matches itself"):
        return f"pgrep -f {name}"
    if resident.has("says yes", "cannot say no"):
        return "echo running"
    if resident.has("stale pid file"):
        return f"test -s {STATE}/{name}.pid"
    return f"{HOME}/control status {name}" if resident.number % 2 else f"pgrep -f '^/bin/busybox sh .* {name}$'"


def install(fleet):
    """Everything starts at once, each as soon as its backend listens."""
    here = Path(__file__).parent
    ports = {name: port for each in fleet.residents for name, (port, _) in each.members.items()}
    lines = [
        "set -e",
        f"mkdir -p {HOME}/www {HOME}/habits {HOME}/image/bin {UNIT_FILES}/system {UNIT_FILES}/user",
        f"install -d -m 777 {STATE}; install -m 666 /dev/null {STATE}/log; touch {STATE}/hurry {HOME}/www/index.html",
        _write(f"{HOME}/resident", (here / "resident.sh").read_text()),
        _write(f"{HOME}/control", (here / "control.sh").read_text()),
        f"chmod 755 {HOME}/resident {HOME}/control; cp /bin/busybox {HOME}/image/bin",
        f"tar -C {HOME}/image -c . | {fleet.engine} import - {IMAGE}",
        f"useradd --create-home {USER}; loginctl enable-linger {USER}",
    ]
    for each in fleet.residents:
        for name, (port, backend) in each.members.items():
            habits = f"port={port} backend_port={ports.get(backend, '')}"
            seconds = f"start_seconds={each.start_seconds} stop_seconds={each.stop_seconds}"
            lines.append(_write(f"{HOME}/habits/{name}", f"{habits} {seconds}\n"))
        lines += [_write(path, text) for path, text in _files(each).items()]
    lines += ["systemctl daemon-reload", f'systemctl start "user@$(id -u {USER})"', "jobs="]
    for each in fleet.residents:
        first = [f"listening {ports[backend]}" for _, backend in list(each.members.values())[:1] if backend]
        steps = [*first, *_start(each, fleet.engine), f"listening {each.port}"]
        steps += [_stop(each, fleet.engine)] if each.has("stopped") else []
        lines.append(f'({"; ".join(steps)}) & jobs="$jobs $!"')
    lines.append('for job in $jobs; do wait "$job"; done')
    lines += [step for each in fleet.residents for step in _once_running(each)]
    return _script(*lines, "systemctl daemon-reload", "as_user systemctl --user daemon-reload", f"rm {STATE}/hurry")


def begin_restarts(fleet):
    lines = [
        f"echo {RESTART_SECONDS} > {STATE}/{each.name}.lingers; {_systemctl(each)} restart --no-block {each.name}"
        for each in fleet.having("mid-restart")
    ]
    for each in fleet.having("awaits restart"):
        lines.append(f"{_systemctl(each)} kill --kill-whom=main --signal=USR1 {each.name}")
    return _script("set -e", *lines)


def sicken(fleet):
    """From their next start."""
    return _script(
        *(f"echo once > {STATE}/{each.name}.dies" for each in fleet.having("dies once")),
        *(f"echo always > {STATE}/{each.name}.dies" for each in fleet.having("dies always")),
    )


def cure(fleet):
    """After this, every resident can be started and will stay up."""
    lines = [f"rm -f {STATE}/*.dies"]
    for each in fleet.having("masked", "RefuseManualStart", "file is gone"):
        lines += [_write(path, text) for path, text in _files(each).items()]
        lines.append(f"{_systemctl(each)} unmask {each.name}; {_systemctl(each)} daemon-reload")
    return _script(*lines)


def remove(fleet, residents):
    lines = [f"touch {STATE}/hurry"]
    for each in residents:
        steps = []
        if each.kind in (*UNITS, SOCKET) or each.has("run by a unit"):
            units = f"{each.name}.socket" * (each.kind == SOCKET) + f" {each.name}.service"
            steps = [f"{_systemctl(each)} {verb} {units}" for verb in ("stop", "reset-failed")]
            steps += [f"{_systemctl(each)} --no-reload {verb} {units}" for verb in ("unmask", "disable")]
        if each.kind in (CONTAINER, COMPOSE) or each.has("wraps a container"):
            steps.append(f"{fleet.engine} rm --force {' '.join(each.members)}")
        if each.kind == SCRIPT:
            steps.append(_stop(each, fleet.engine))
        lines.append(f"({'; '.join([*steps, ' '.join(['rm -f', *_files(each)])])}) &")
    lines += ["wait", "systemctl daemon-reload", "as_user systemctl --user daemon-reload", f"rm {STATE}/hurry"]
    return _script(*lines)


def uninstall(fleet):
    return remove(fleet, fleet.residents) + _script(
        f'loginctl disable-linger {USER}; systemctl stop "user@$(id -u {USER})"; userdel --remove --force {USER}',
        f"{fleet.engine} rmi --force {IMAGE}",
        f"rm -r {HOME}",
    )


def _script(*lines):
    return "\n".join([PRELUDE, *lines, ""])


def _write(path, text):
    return f"printf %s {quote(text)} > {path}"


def _systemctl(resident):
    return "as_user systemctl --user" if resident.kind == USER_UNIT else "systemctl"


def _unit_file(resident, suffix="service"):
    return f"{UNIT_FILES}/{'user' if resident.kind == USER_UNIT else 'system'}/{resident.name}.{suffix}"


def _container(resident, engine, *options):
    """The words after `run` or `create`."""
    init = ["--init"] if engine == "docker" else []
    place = f"--name {resident.name} --network host --volume {HOME}:{HOME} --stop-timeout {STOP_SECONDS}"
    return " ".join([*init, *options, place, IMAGE, f"{HOME}/resident {resident.name}"])


def _files(resident):
    name = resident.name
    if resident.kind == COMPOSE:
        return {f"{HOME}/{name}.yml": json.dumps(_project(resident))}
    if resident.has("cron"):
        user = USER if resident.has("not root's") else "root"
        job = f"sleep {CRON_SECONDS}; STARTED_BY=cron {HOME}/control start {name}"
        return {f"/etc/cron.d/{name}": f"@reboot {user} {job}\n"}
    if resident.has("transient") or not (resident.kind in (*UNITS, SOCKET) or resident.has("run by a unit")):
        return {}
    files = {_unit_file(resident): _service(resident)}
    if resident.kind == SOCKET:
        socket = f"[Socket]\nListenStream=127.0.0.1:{resident.port - 1000}\n[Install]\nWantedBy=sockets.target\n"
        files[_unit_file(resident, "socket")] = socket
    return files


def _service(resident):
    name, unit, service = resident.name, [], [f"TimeoutStopSec={STOP_SECONDS}"]
    if not resident.declared:
        [tie], (_, backend) = resident.habits & {*TIES}, resident.members[name]
        unit += [f"{tie}={backend}.service", f"After={backend}.service"]
    if resident.has("wraps a container", "run by a unit"):
        unit += ["After=docker.service"]
        words = _container(resident, "docker", "--rm")
        start = f"start --attach {name}" if resident.has("run by a unit") else f"run {words}"
        service += [f"ExecStart=/usr/bin/docker {start}", f"ExecStop=-/usr/bin/docker stop {name}"]
    else:
        service += [f"ExecStart={HOME}/resident {name}"]
    if resident.has("restarts", "run by a unit"):
        service += ["Restart=always"]
    if resident.has("awaits restart"):
        service += ["Restart=on-failure", f"RestartSec={RESTART_SECONDS}"]
    return "\n".join(["[Unit]", *unit, "[Service]", *service, "[Install]", "WantedBy=default.target", ""])


def _project(resident):
    database, app = resident.members
    services = {
        name: {
            "image": IMAGE,
            "container_name": name,
            "command": [f"{HOME}/resident", name],
            "init": True,
            "network_mode": "host",
            "volumes": [f"{HOME}:{HOME}"],
            "stop_grace_period": f"{STOP_SECONDS}s",
        }
        for name in resident.members
    }
    probe = ["CMD", "/bin/busybox", "wget", "-q", "-O", "/dev/null", f"http://127.0.0.1:{resident.port + 1}/"]
    services[database]["healthcheck"] = {"test": probe, "interval": "5m", "start_period": "1m", "start_interval": "1s"}
    services[app]["depends_on"] = {database: {"condition": "service_healthy"}}
    return {"name": resident.name, "services": services}


def _start(resident, engine):
    name = resident.name
    if resident.kind == COMPOSE:
        return [f"docker compose --file {HOME}/{name}.yml up --detach"]
    if resident.has("run by a unit"):
        return [f"docker create {_container(resident, engine)}", f"systemctl start {name}"]
    if resident.kind == CONTAINER:
        options = ["--restart always"] * resident.has("restarts") + ["--rm"] * resident.has("removed on stop")
        return [f"{engine} run --detach {_container(resident, engine, *options)}"]
    if resident.kind == SCRIPT:
        user = f"--uid {USER}" if resident.has("not root's") else ""
        return [f"systemd-run --quiet --scope --collect {user} {HOME}/control start {name}"]
    if resident.has("transient"):
        return [f"systemd-run --quiet --unit {name} {HOME}/resident {name}"]
    first = f"{name}.socket" if resident.kind == SOCKET else name
    enable = [f"{_systemctl(resident)} --no-reload enable {first}"] if resident.has("enabled") else []
    return [*enable, *(f"{_systemctl(resident)} start {unit}" for unit in dict.fromkeys((first, name)))]


def _stop(resident, engine):
    name = resident.name
    if resident.kind in (CONTAINER, COMPOSE):
        return f"{engine} stop {' '.join(resident.members)}"
    if resident.kind == SCRIPT:
        return f"{HOME}/control stop {name}; while {HOME}/control status {name}; do sleep 0.2; done"
    return f"{_systemctl(resident)} stop {name}"


def _once_running(resident):
    steps = {
        "masked": f"{_systemctl(resident)} mask {resident.name}",
        "RefuseManualStart": f"printf '[Unit]\\nRefuseManualStart=yes\\n' >> {_unit_file(resident)}",
        "file is gone": f"rm {_unit_file(resident)}",
    }
    return [step for habit, step in steps.items() if resident.has(habit)]
