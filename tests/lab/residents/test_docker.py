"""Residents under a real Docker Engine and Compose, on node-b."""

import json
import re

import pytest
from cli import ids
from rig import at, eventually, put

pytestmark = [pytest.mark.lab, pytest.mark.full, pytest.mark.on("node-b")]
HOME = "/srv/box"
RUN = "docker run --init --network host"
OWN = {"name": "model-server"}
SERVE = """#!/bin/sh
# serve PORT [SECONDS_TO_LOAD] [PORT_THAT_IT_NEEDS]
[ -z "$3" ] || /bin/busybox wget -q -O /dev/null "http://127.0.0.1:$3/" || exit 1
/bin/busybox sleep "${2:-0}"
exec /bin/busybox httpd -f -p "127.0.0.1:$1"
"""


@pytest.fixture
def docker(prepared, node_b):
    """Name it before `rig`, so that the loan is given back first."""
    put(node_b, f"{HOME}/image/serve", SERVE)
    node_b.check_output(
        f"cd {HOME}/image && mkdir bin && cp /bin/busybox bin && ln -s busybox bin/sh && chmod +x serve"
        " && echo ok > index.html && tar -c . | docker import - box"
    )
    yield node_b
    node_b.run(
        "systemctl stop boxed; rm -f /etc/systemd/system/boxed.service; systemctl daemon-reload;"
        " systemctl reset-failed; docker swarm leave --force;"
        " docker ps --all --quiet | xargs -r docker rm --force --volumes;"
        f" docker rmi box; rm -rf {HOME} /var/lib/sublet/ledger/containers"
    )


def answers(node, port):
    return node.run(f"curl -sf 127.0.0.1:{port}").succeeded


def shop(node, interval):
    """Its app exits unless its database answers, which takes 5 s."""
    probe = {"test": "/bin/busybox wget -q -O /dev/null http://127.0.0.1:8301/", "interval": interval}
    probe |= {"start_period": "1m", "start_interval": "1s"} if interval == "1s" else {}
    common = {"image": "box", "init": True, "network_mode": "host"}
    services = {
        "db": {**common, "command": ["/serve", "8301", "5"], "healthcheck": probe},
        "app": {**common, "command": ["/serve", "8302", "0", "8301"]},
    }
    services["app"]["depends_on"] = {"db": {"condition": "service_healthy"}}
    put(node, f"{HOME}/shop/compose.yml", json.dumps({"services": services}))
    return f"docker compose -f {HOME}/shop/compose.yml"


@pytest.mark.parametrize("interval", ["1s", "1h"])
def test_compose_comes_back_by_its_health_conditions_however_seldom_docker_looks(docker, rig, interval):
    compose = shop(docker, interval)
    docker.check_output(f"{compose} create && docker start shop-db-1")
    eventually(lambda: answers(docker, 8301))
    docker.check_output("docker start shop-app-1")
    eventually(lambda: answers(docker, 8302))
    lent = rig(["node-b"], residents={"node-b": [OWN, {"name": "shop", "compose": "shop", "timeout": 60}]})
    lent.play("lease", "quiet")
    assert docker.check_output("docker ps --quiet") == ""
    since = docker.check_output("date +%s")
    lent.invoke("trial.teardown")
    events = f"docker events --since {since} --until $(date +%s) --filter event=start --filter event=die"
    assert docker.check_output(events + " --format '{{.Action}} {{.Actor.Attributes.name}}'").splitlines()[-2:] == [
        "start shop-db-1",
        "start shop-app-1",
    ]
    lent.assert_as_found()


@pytest.mark.parametrize("way", ["compose up", "run"])
def test_a_container_that_a_unit_runs_is_known_by_that_unit(docker, rig, way):
    if way == "run":
        declared = {"name": "boxed", "container": "boxed"}
        lines = ["ExecStartPre=-docker rm boxed", f"ExecStart={RUN} --name boxed box /serve 8302", "Restart=always"]
    else:
        declared, compose = {"name": "shop", "compose": "shop"}, shop(docker, "1s")
        lines = [f"ExecStart={compose} up", f"ExecStop={compose} down"]
    put(docker, "/etc/systemd/system/boxed.service", "\n".join(["[Service]", *lines]))
    docker.check_output("systemctl daemon-reload && systemctl start boxed")
    eventually(lambda: answers(docker, 8302))
    pid = docker.check_output("pgrep -f 'http[d] -f -p 127.0.0.1:8302'")
    docker.check_output(f"echo 0 0 > /run/lab-gpu/{pid}")

    lent = rig(["node-b"], residents={"node-b": [OWN, declared]})
    assert "unit: boxed.service" in lent.invoke("site.discover").stdout
    findings = lent.json("trial.preflight", "--trial", lent.trial, expect=1)["findings"]
    assert {(each["id"], each["fix"]) for each in findings} == {
        ("resident-transient", "Declare it with unit: boxed.service instead.")
    }

    lent.declare("node-b", [OWN, {"name": "boxed", "check": at(8302)}])
    lent.play("lease", "quiet")
    assert docker.check_output("docker ps --quiet") == ""
    lent.invoke("trial.teardown")
    lent.assert_as_found()


def test_a_swarm_task_is_refused(docker, rig):
    docker.check_output("docker swarm init --advertise-addr 10.77.0.12")
    docker.check_output("docker service create --detach --no-resolve-image --network host --name web box /serve 8301")
    eventually(lambda: answers(docker, 8301))
    task = docker.check_output("docker ps --format '{{.Names}}'")
    lent = rig(["node-b"], residents={"node-b": [OWN, {"name": "web", "container": task}]})
    refused = lent.bringup(expect=1)
    assert (ids(refused), "Docker Swarm" in refused["findings"][0]["message"]) == (
        [("node-b", "resident-transient")],
        True,
    )
    assert docker.check_output("docker ps --format '{{.Names}}'") == task


def test_a_pruned_container_can_be_made_again_from_what_teardown_prints(docker, rig):
    docker.check_output(f"{RUN} -d --name web --restart always -e 'KEY=hunter2 $x' -v /kept box /serve 8301")
    docker.check_output("docker exec web sh -c 'echo data > /kept/file'")
    settings = "docker inspect --format '{{json .Config.Env}} {{.Config.Cmd}} {{.HostConfig.RestartPolicy}}' web"
    before = docker.check_output(settings)
    lent = rig(["node-b"], residents={"node-b": [OWN, {"name": "web", "container": "web", "check": at(8301)}]})
    lent.play("lease")
    assert "docker container prune" in lent.invoke("trial.quiet", "--yes", "--trial", lent.trial).stderr
    docker.check_output("docker container prune --force")

    done = lent.invoke("trial.teardown", expect=3)
    assert "hunter2" not in done.stdout + done.stderr
    script = re.search(r"sudo sh (\S+\.sh)", done.stderr)[1]
    assert docker.file(script).mode == 0o600
    docker.check_output(f"sh {script}")
    assert (docker.check_output(settings), docker.check_output("docker exec web /bin/busybox cat /kept/file")) == (
        before,
        "data",
    )
    lent.assert_as_found()
