"""Docker, as recorded. fixtures/containers holds what Docker 20.10.24 said, cut down to the keys that we read."""

import json
from pathlib import Path

import pytest

from sublet_node.residents import containers, quiet, residents

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures/containers/docker-inspect.json").read_text())
ABSENT = "echo []; echo 'Error: No such container: absent' >&2; exit 1"
DAEMON_DOWN = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"


@pytest.fixture
def docker(program):
    def install(*names, status="created"):
        shown = [
            {**each, "State": {**each["State"], "Status": status}} for each in RECORDED if each["Name"][1:] in names
        ]
        program("docker", f"case $1 in ps) printf '%s\\n' {' '.join(names)};; *) echo '{json.dumps(shown)}';; esac")

    return install


def test_a_project_stops_before_its_database_and_starts_after_it(docker):
    docker("shop-app-1", "shop-db-1", status="running")
    plan = quiet.plan([{"name": "shop", "compose": "shop"}])
    assert [each["argv"] for each in plan.stops] == [
        ["docker", "stop", "--", f"shop-{name}-1"] for name in ("app", "db")
    ]
    assert [each["name"] for each in reversed(plan.entries) if each["kind"] == "container"] == [
        "shop-db-1",
        "shop-app-1",
    ]


def test_a_container_that_never_ran_is_stopped_and_is_not_started(docker):
    docker("shop-db-1")
    plan = quiet.plan([{"name": "db", "container": "shop-db-1"}])
    assert (plan.health[0]["state"], plan.stops, [each["kind"] for each in plan.entries]) == (
        "stopped",
        [],
        ["container", "watch"],
    )
    assert plan.entries[0]["state"] == "stopped"


@pytest.mark.parametrize(("name", "status", "cause"), [("once", "running", "--rm"), ("shop-db-1", "paused", "paused")])
def test_a_container_that_could_not_come_back_is_refused(docker, name, status, cause):
    docker(name, status=status)
    [finding] = quiet.plan([{"name": "it", "container": name}]).findings
    assert (finding.id, cause in finding.message) == ("resident-transient", True)


def test_a_container_whose_id_begins_with_the_name_is_not_taken_for_it(docker):
    docker("once", status="running")
    assert containers.inspect("docker", None, ["db"]) == []


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (ABSENT, "there is no container absent"),
        (f"echo []; echo '{DAEMON_DOWN}' >&2; exit 1", f"docker: {DAEMON_DOWN}"),
    ],
)
def test_a_missing_container_is_told_from_a_daemon_that_is_down(program, answer, problem):
    program("docker", answer)
    assert residents.health_of({"name": "it", "container": "absent"})["problem"] == problem
