import pytest
from stand_ins import refused

from sublet_node.residents import residents

SCRIPT = {"stop": "x", "start": "y", "running": "z"}


def running(systemd, *names):
    for name in names:
        systemd.add(f"{name}.service")


@pytest.mark.parametrize(
    ("resident", "unit"),
    [
        ({"name": "stt"}, "stt.service"),
        ({"name": "llama-3.1"}, "llama-3.1.service"),
        ({"name": "a", "unit": "tts@1"}, "tts@1.service"),
        ({"name": "a", "unit": "b.socket"}, "b.socket"),
    ],
)
def test_unit_names(resident, unit):
    assert residents.unit_of(resident) == unit


def test_health_tells_four_states_apart(systemd):
    running(systemd, "well", "ill")
    systemd.add("off.service", "inactive")
    systemd.add("crashed.service", "failed")
    declared = [{"name": name} for name in ("well", "off", "typo", "crashed")]
    found = residents.health([*declared, {"name": "ill", "check": {"command": "exit 1", "http": None}}])
    assert [each["state"] for each in found] == ["healthy", "stopped", "missing", "unhealthy", "unhealthy"]
    assert residents.health([]) == []


def test_sleeping_service_is_not_woken_by_its_check(systemd, web):
    systemd.add("stt.service", "inactive", TriggeredBy="stt.socket stt.timer")
    systemd.add("stt.socket")
    [found] = residents.health([{"name": "stt", "check": {"http": web.url}}])
    assert (found["state"], found["woken_by"], web.requests) == ("stopped", ["stt.socket"], [])


def test_unit_of_an_unknown_user_is_missing(systemd):
    [found] = residents.health([{"name": "stt", "user": "no-such-user"}])
    assert (found["state"], found["problem"]) == ("missing", "there is no user no-such-user")


@pytest.mark.parametrize(("running", "check", "state"), [(0, 0, "healthy"), (0, 1, "unhealthy"), (1, 0, "stopped")])
def test_health_of_a_command_resident(running, check, state):
    resident = {"name": "a", **SCRIPT, "running": f"exit {running}", "check": {"command": f"exit {check}"}}
    assert residents.health_of(resident)["state"] == state


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ([{"name": "a", "needs": ["b"]}, {"name": "b", "needs": ["a"]}], "in a circle"),
        ([{"name": "a", "needs": ["a"]}], "a -> a"),
        ([{"name": "a", "needs": ["b"]}], "a needs b, which is not a resident"),
        ([{"name": "a"}, {"name": "a", "unit": "b"}], "share a name"),
        ([{"name": "a"}, {"name": "b", "unit": "a.service"}], "or a unit"),
        ([{"name": "a", "container": "x"}, {"name": "b", "container": "x"}], "a container"),
        ([{"name": "a", "unit": "x", "container": "y"}], "both unit and container"),
        ([{"name": "a", "compose": "x", **SCRIPT}], "both compose and stop"),
        ([{"name": "a", "stop": "x"}], "both a stop and a start"),
        ([{"name": "a", "start": "x"}], "both a stop and a start"),
        ([{"name": "a", "stop": "x", "start": "y", "check": {"http": None}}], "a check or a running command"),
        ([{"name": "a", "running": "x"}], "running goes with stop and start"),
        ([{"name": "a", "engine": "docker"}], "engine goes with container or compose"),
        ([{"name": "a", **SCRIPT, "running": True}], "running is a shell line"),
        ([{"name": "a", **SCRIPT, "stop": {"echo a": "b"}}], "put it in quotes"),
        ([{"name": "a", "check": {"command": False}}], "check.command is a shell line"),
        ([{"name": "speech to text"}], "not a unit's name"),
        ([{"name": "a", "unit": "stt*"}], "not a unit's name"),
        ([{"name": "a", "unit": "/etc/systemd/system/stt.service"}], "not a unit's name"),
    ],
)
def test_impossible_declarations_are_refused(declared, cause):
    with refused("bad-inventory", cause):
        residents.validate(declared)


def test_every_mistake_is_reported_at_once():
    with refused("bad-inventory") as caught:
        residents.validate([{"name": "a", "stop": "x"}, {"name": "b c", "needs": ["d"]}])
    assert len(caught.value.findings) == 3


def test_residents_of_every_kind_may_stand_together():
    declared = [
        {"name": "stt", "container": None, "stop": None, "needs": None, "check": None},
        {"name": "adas stt", "unit": "stt", "user": "ada"},
        {"name": "escaped", "unit": "tts@a\\x2db.socket"},
        {"name": "web", "container": "stt", "engine": "podman"},
        {"name": "stack", "compose": "stt", "needs": ["web"]},
        {"name": "my script", "stop": "x", "start": ["y", 1], "check": {"tcp": 80}},
    ]
    residents.validate(declared)
    assert list(map(residents.kind_of, declared)) == ["unit", "unit", "unit", "container", "compose", "command"]
