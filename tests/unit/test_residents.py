import pytest
from stand_ins import refused

from sublet_node import residents


def order(declared, **options):
    return [each["unit"].removesuffix(".service") for each in residents.stop_order(declared, **options)]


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


def test_each_stops_before_what_it_needs(systemd):
    running(systemd, "a", "b", "c")
    assert order([{"name": "b", "needs": ["a"]}, {"name": "a"}, {"name": "c", "needs": ["b"]}]) == ["c", "b", "a"]


def test_stopped_resident_is_left_out_but_still_orders_the_others(systemd):
    running(systemd, "a", "c")
    systemd.add("b.service", "inactive")
    assert order([{"name": "a"}, {"name": "b", "needs": ["a"]}, {"name": "c", "needs": ["b"]}]) == ["c", "a"]


@pytest.mark.parametrize("relation", ["RequiredBy", "BoundBy", "ConsistsOf"])
def test_undeclared_unit_that_would_fall_with_a_resident_goes_first(systemd, relation):
    systemd.add("stt.service", **{relation: "captions.service idle.service"})
    systemd.add("captions.service", RequiredBy="stt.service")
    systemd.add("idle.service", "inactive")
    assert order([{"name": "stt"}]) == ["captions", "stt"]


@pytest.mark.parametrize("dependent", ["captions.service", "captions.socket", "srv-models.mount"])
def test_every_unit_that_is_stopped_is_recorded_under_its_own_name(systemd, dependent):
    systemd.add("stt.service", RequiredBy=dependent)
    systemd.add(dependent)
    entries = residents.undo_entries(residents.stop_order([{"name": "stt"}]))
    assert [entry["name"] for entry in entries if entry["kind"] == "unit"] == [dependent, "stt.service"]


def test_alias_is_stopped_once_and_keeps_its_check(systemd):
    systemd.add("vllm.service")
    systemd.aliases["llm.service"] = "vllm.service"
    _, evidence = residents.undo_entries(residents.stop_order([{"name": "llm", "check": {"command": "exit 0"}}]))
    assert evidence["check"] == {"command": "exit 0", "unit": "vllm.service"}


def test_only_ray_takes_the_owners_ray_and_what_needs_it(systemd):
    running(systemd, "ray", "app", "stt")
    declared = [{"name": "stt"}, {"name": "ray", "ray": True}, {"name": "app", "needs": ["ray"]}]
    assert order(declared, only_ray=True) == ["app", "ray"]


def test_health_tells_four_states_apart(systemd):
    running(systemd, "well", "ill")
    systemd.add("off.service", "inactive")
    systemd.add("crashed.service", "failed")
    declared = [{"name": name} for name in ("well", "off", "typo", "crashed")]
    found = residents.health([*declared, {"name": "ill", "check": {"command": "exit 1", "http": None}}])
    assert [each["state"] for each in found] == ["healthy", "stopped", "missing", "unhealthy", "unhealthy"]
    assert residents.health([]) == []


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ([{"name": "a", "needs": ["b"]}, {"name": "b", "needs": ["a"]}], "in a circle"),
        ([{"name": "a", "needs": ["a"]}], "a -> a"),
        ([{"name": "a", "needs": ["b"]}], "a needs b, which is not a resident"),
        ([{"name": "a"}, {"name": "a", "unit": "b"}], "share a name"),
        ([{"name": "a"}, {"name": "b", "unit": "a.service"}], "or a unit"),
    ],
)
def test_impossible_declarations_are_refused(declared, cause):
    with refused("bad-inventory", cause):
        residents.validate(declared)


def test_a_transient_unit_is_never_stopped_even_as_a_dependent(systemd):
    systemd.add("stt.service", RequiredBy="run-u7.service")
    systemd.add("run-u7.service", Transient="yes")
    with refused("resident-transient", "run-u7.service"):
        residents.stop_order([{"name": "stt"}])
