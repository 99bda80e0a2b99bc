"""Stopping residents, holding them down, and bringing them back."""

import os
from pathlib import Path

import pytest
from stand_ins import events, ids, ledger_path, pause, refused

from sublet_node import layout, system
from sublet_node.lease import tick
from sublet_node.ledger import kinds, ledger, undo
from sublet_node.residents import containers, quiet

STT = {"name": "stt"}
USER, OTHER_USER = "nobody", "daemon"


def order(declared, **options):
    return [each["name"].removesuffix(".service") for each in quiet.plan(declared, **options).stops]


def running(systemd, *names):
    for name in names:
        systemd.add(f"{name}.service")


def give_back(systemd):
    """What was started."""
    systemd.actions.clear()
    outcome = undo.undo()
    assert (outcome.findings, outcome.released) == ([], True)
    return [action.removeprefix("start ") for action in systemd.actions]


def under_run():
    return sorted(str(path.relative_to(layout.VOLATILE_UNITS)) for path in Path(layout.VOLATILE_UNITS).rglob("*"))


def test_each_stops_before_what_it_needs(systemd):
    running(systemd, "a", "b", "c")
    assert order([{"name": "b", "needs": ["a"]}, {"name": "a"}, {"name": "c", "needs": ["b"]}]) == ["c", "b", "a"]


def test_stopped_resident_is_left_out_but_still_orders_the_others(systemd):
    running(systemd, "a", "c")
    systemd.add("b.service", "inactive")
    assert order([{"name": "a"}, {"name": "b", "needs": ["a"]}, {"name": "c", "needs": ["b"]}]) == ["c", "a"]


@pytest.mark.parametrize("relation", ["RequiredBy", "BoundBy", "ConsistsOf", "RequisiteOf"])
def test_undeclared_unit_that_would_fall_with_a_resident_goes_first(systemd, relation):
    systemd.add("stt.service", **{relation: "captions.service idle.service"})
    systemd.add("captions.service", RequiredBy="stt.service")
    systemd.add("idle.service", "inactive")
    assert order([STT]) == ["captions", "stt"]


@pytest.mark.parametrize("dependent", ["captions.service", "captions.socket", "srv-models.mount"])
def test_every_unit_that_is_stopped_is_recorded_under_its_own_name(systemd, dependent):
    systemd.add("stt.service", RequiredBy=dependent)
    systemd.add(dependent)
    assert [each["name"] for each in quiet.plan([STT]).entries if each["kind"] == "unit"] == [dependent, "stt.service"]


def test_alias_is_stopped_once_and_keeps_its_check(systemd):
    systemd.add("vllm.service")
    systemd.aliases["llm.service"] = "vllm.service"
    plan = quiet.plan([{"name": "llm", "check": {"command": "exit 0"}}])
    [evidence] = [entry["check"] for entry in plan.entries if entry["kind"] == "check"]
    assert (evidence, len(plan.stops)) == ({"command": "exit 0", "unit": "vllm.service"}, 1)


def test_only_ray_takes_the_owners_ray_and_what_needs_it(systemd):
    running(systemd, "ray", "app", "stt")
    assert order([STT, {"name": "ray", "ray": True}, {"name": "app", "needs": ["ray"]}], only_ray=True) == [
        "app",
        "ray",
    ]


def test_transient_unit_is_an_obstacle_even_as_a_dependent(systemd):
    systemd.add("stt.service", RequiredBy="run-u7.service")
    systemd.add("run-u7.service", Transient="yes")
    [finding] = quiet.plan([STT]).findings
    assert (finding.id, finding.message.split()[0]) == ("resident-transient", "run-u7.service")


def test_planning_names_an_unknown_resident_and_changes_nothing(systemd):
    running(systemd, "stt")
    assert ids(quiet.plan([STT, {"name": "typo"}]).findings) == ["resident-unknown"]
    assert (systemd.actions, under_run()) == ([], ["system"])


def test_nothing_can_start_a_resident_until_the_loan_ends(loan, systemd):
    running(systemd, "stt")
    pause(STT)
    assert not systemd.start("stt.service")
    assert give_back(systemd) == ["stt.service"]
    assert (under_run(), systemd.drop_ins[None]) == (["system"], [])


def test_the_ledger_knows_how_long_a_resident_was_down(loan, systemd, clock):
    running(systemd, "stt")
    pause(STT)
    assert [(each["until"], each["status"]) for each in ledger.read().pauses()] == [(None, "open")]
    clock.advance(90)
    give_back(systemd)
    [down] = ledger.last_closed().summary()["pauses"]
    assert (down["resident"], down["until"] - down["since"]) == ("stt", 90)


def test_resident_starts_even_if_systemd_cannot_be_reloaded(loan, systemd):
    running(systemd, "stt")
    pause(STT)
    systemd.broken.add("daemon-reload")
    undo.undo()
    assert systemd.state("stt.service") == "active"


@pytest.mark.parametrize("since", ["before", "during"])
def test_owners_own_drop_in_stays(loan, systemd, since):
    running(systemd, "stt")
    if since == "during":
        pause(STT)
    folder = Path(layout.VOLATILE_UNITS, "system/stt.service.d")
    folder.mkdir(exist_ok=True)
    (folder / "theirs.conf").touch()
    pause(STT)
    give_back(systemd)
    assert os.listdir(folder) == ["theirs.conf"]


def test_nothing_is_stopped_that_cannot_be_held_down(loan, systemd):
    running(systemd, "stt")
    systemd.broken.add("daemon-reload")
    with refused("task-failed", "did not reload"):
        pause(STT)
    assert systemd.actions == []


def test_rerun_changes_nothing(loan, systemd):
    running(systemd, "stt")
    systemd.add("idle.service", "inactive")
    pause(STT, {"name": "idle"})
    before, again = ledger_path().read_bytes(), pause(STT, {"name": "idle"})
    assert (quiet.has_work(again.drop_ins, again.stops), ledger_path().read_bytes()) == (False, before)
    assert give_back(systemd) == ["stt.service"]


def test_rerun_finishes_after_a_resident_that_would_not_stop(loan, systemd):
    running(systemd, "stt", "ui")
    declared = [STT, {"name": "ui", "needs": ["stt"]}]
    systemd.broken.add("stt.service")
    with refused("task-failed", "stt.service did not stop"):
        pause(*declared)
    systemd.broken.clear()
    pause(*declared)
    assert give_back(systemd) == ["stt.service", "ui.service"]


def add_woken(systemd, trigger, state="active", trigger_state="active", **properties):
    systemd.add("stt.service", state, TriggeredBy=trigger, **properties)
    systemd.add(trigger, trigger_state, Triggers="stt.service")


@pytest.mark.parametrize("trigger", ["stt.socket", "stt.timer", "stt.path"])
@pytest.mark.parametrize("by_trigger", [False, True], ids=["declared-by-service", "declared-by-trigger"])
def test_trigger_is_held_down_with_its_service_and_starts_first(loan, systemd, trigger, by_trigger):
    add_woken(systemd, trigger)
    assert len(pause({"name": "stt", "unit": trigger if by_trigger else None}).stops) == 1
    assert {systemd.state(trigger), systemd.state("stt.service")} == {"inactive"}
    assert not (systemd.start(trigger) or systemd.start("stt.service"))
    assert give_back(systemd) == [trigger, "stt.service"]


@pytest.mark.parametrize(
    ("service", "timer", "started"), [("inactive", "active", "stt.timer"), ("active", "inactive", "stt.service")]
)
def test_only_the_part_that_ran_comes_back(loan, systemd, service, timer, started):
    add_woken(systemd, "stt.timer", service, timer)
    pause(STT)
    assert give_back(systemd) == [started]


def test_socket_of_a_sleeping_dependent_is_stopped_too(loan, systemd):
    add_woken(systemd, "stt.socket", "inactive")
    systemd.add("models.service", RequiredBy="stt.service")
    pause({"name": "models"})
    assert give_back(systemd) == ["models.service", "stt.socket"]


def test_interrupted_job_is_started_again_and_not_waited_for(loan, systemd):
    add_woken(systemd, "stt.timer", "activating", Type="oneshot")
    plan = pause(STT)
    assert [entry["name"] for entry in plan.entries if entry["kind"] == "check"] == ["stt.timer"]
    assert give_back(systemd) == ["stt.timer", "stt.service"]
    assert ["systemctl", "start", "--no-block", "--", "stt.service"] in systemd.calls


@pytest.mark.parametrize("ray_first", [False, True], ids=["in-one-step", "after-the-ray-step"])
@pytest.mark.parametrize("way", [1, -1], ids=["declared-last", "declared-first"])
def test_stopped_resident_stays_stopped_even_when_wanted(loan, systemd, ray_first, way):
    systemd.add("ray.service", Wants="idle.service")
    systemd.add("idle.service", "inactive")
    declared = [{"name": "ray", "ray": True}, {"name": "idle"}][::way]
    if ray_first:
        pause(*declared, step="ray", only_ray=True)
    pause(*declared)
    give_back(systemd)
    assert (systemd.state("ray.service"), systemd.state("idle.service")) == ("active", "inactive")
    assert systemd.start("idle.service")


@pytest.fixture
def manager(systemd):
    name = f"user@{system.account(USER).pw_uid}.service"
    systemd.add(name)
    systemd.add(f"{USER}/stt.service")
    return name


def test_user_unit_is_held_down_for_its_owner_alone(loan, systemd, manager):
    running(systemd, "stt", f"{OTHER_USER}/stt")
    pause({**STT, "user": USER})
    system.systemctl("daemon-reload", user=OTHER_USER)
    assert systemd.actions == [f"stop {USER}/stt.service"]
    assert [systemd.start(f"{each}/stt.service") for each in (USER, OTHER_USER)] == [False, True]
    assert give_back(systemd) == [f"{USER}/stt.service"]
    assert under_run() == ["system"]


def test_lingering_users_manager_is_woken_first(loan, systemd, manager):
    pause({**STT, "user": USER})
    Path(kinds.LINGERING, USER).mkdir(parents=True)
    systemd.add(manager, "inactive")
    assert give_back(systemd) == [manager, f"{USER}/stt.service"]


def test_user_who_has_logged_out_is_no_failure(loan, systemd, manager):
    pause({**STT, "user": USER})
    systemd.add(manager, "inactive")
    systemd.logged_out.add(USER)
    assert give_back(systemd) == []


def test_user_who_logs_in_during_the_loan_finds_the_unit_held_down(loan, systemd, manager):
    systemd.logged_out.add(USER)
    assert pause({**STT, "user": USER}).stops == []
    systemd.logged_out.clear()
    system.systemctl("daemon-reload", user=USER)
    assert not systemd.start(f"{USER}/stt.service")


class Script:
    """A resident that runs for as long as its file is not empty."""

    def __init__(self, file):
        self.file = file
        self.declared = {"name": "script", "stop": f": > {file}", "start": f"echo up >> {file}", "timeout": 0.001}
        self.declared["running"] = ["test", "-s", str(file)]
        self.start()

    def start(self):
        self.file.write_text("up\n")

    @property
    def copies(self):
        return self.file.read_text().count("up")


@pytest.fixture
def script(loan, launcher, tmp_path):
    return Script(tmp_path / "state")


def test_command_resident_keeps_its_place_among_units(script, systemd):
    running(systemd, "stt", "ui")
    declared = [STT, script.declared | {"needs": ["stt"]}, {"name": "ui", "needs": ["script"]}]
    assert order(declared) == ["ui", "script", "stt"]
    pause(*declared)
    assert script.copies == 0
    give_back(systemd)
    assert script.copies == 1


def test_command_resident_is_not_started_twice(script, systemd):
    pause(script.declared)
    script.start()
    give_back(systemd)
    assert script.copies == 1


def test_stopped_command_resident_stays_stopped(script, systemd):
    script.file.write_text("")
    assert pause(script.declared).stops == []
    give_back(systemd)
    assert script.copies == 0


def with_only_a_check(script, at_first):
    with ledger.locked():
        book = ledger.read()
        book.loan["baseline"]["residents"] = [{"name": "script", "state": at_first}]
        book.save()
    return script.declared | {"running": None, "check": {"command": script.declared["running"]}}


@pytest.mark.parametrize(
    ("server", "at_first", "is_stopped"),
    [("held", "healthy", True), ("held", "stopped", True), ("serving", "healthy", True), ("serving", "stopped", False)],
)
def test_script_with_only_a_check_is_stopped_unless_our_server_may_be_what_passes_it(
    script, systemd, server, at_first, is_stopped
):
    declared = with_only_a_check(script, at_first)
    systemd.add(layout.SERVER_UNIT)
    if server == "held":
        Path(layout.HOLD).parent.mkdir(parents=True)
        Path(layout.HOLD).touch()
    pause(declared)
    assert script.copies == (0 if is_stopped else 1)

    systemd.add(layout.SERVER_UNIT)
    Path(layout.HOLD).unlink(missing_ok=True)
    script.start()  # as our server would pass the check
    assert pause(declared).stops == []


def test_script_that_died_and_whose_check_our_server_passes_is_not_taken_for_stopped(script, systemd, monkeypatch):
    monkeypatch.setattr(kinds, "START_SECONDS", 0)
    declared = with_only_a_check(script, "healthy") | {"check": {"command": "exit 0"}}
    script.file.write_text("")
    systemd.add(layout.SERVER_UNIT)
    with refused("task-failed", "script did not stop"):
        pause(declared)
    assert system.is_running(layout.SERVER_UNIT)


def test_stop_command_that_does_not_stop_it_is_a_failure(script, monkeypatch):
    monkeypatch.setattr(kinds, "START_SECONDS", 0)
    with refused("task-failed", "script did not stop: it still runs"):
        pause(script.declared | {"stop": "exit 0"})


@pytest.mark.parametrize("status", [1, 0], ids=["start-fails", "starts-and-dies"])
def test_command_resident_that_does_not_come_back_is_retried(script, program, status):
    program("begin", f"exit {status}")
    pause(script.declared | {"start": ["begin"]})
    assert set(ids(undo.undo().findings)) == {"resident-unhealthy"}
    program("begin", script.declared["start"])
    tick.tick()
    assert (script.copies, ledger.read()) == (1, None)


def test_timer_stops_a_command_resident_that_was_started_again(script):
    pause(script.declared)
    assert not quiet.stop_again(script.declared)
    for _ in range(2):
        script.start()
        assert (tick.tick(), script.copies) == (None, 0)
    assert events().count("script was started during the loan, and stopped again") == 1


def test_timer_leaves_restored_residents_running(script):
    pause(script.declared)
    undo.undo(["stop", "files", "residents"])
    assert (tick.tick(), script.copies) == (None, 1)


def test_containers_of_one_name_in_two_engines_both_come_back(loan, launcher, program, tmp_path, monkeypatch):
    def inspect(engine, _user, _names):
        status = "exited" if (tmp_path / engine).read_text() == "stop\n" else "running"
        return [containers.Container("web", status, "", "", False, {})]

    monkeypatch.setattr(containers, "inspect", inspect)
    for engine in containers.ENGINES:
        program(engine, f"echo $1 > {tmp_path}/{engine}")
        (tmp_path / engine).touch()
    pause(*({"name": engine, "container": "web", "engine": engine} for engine in containers.ENGINES))
    assert undo.undo().findings == []
    assert [(tmp_path / engine).read_text() for engine in containers.ENGINES] == ["start\n", "start\n"]


def test_socket_with_an_instance_for_each_connection_comes_back_without_them(loan, systemd):
    systemd.add("echo.socket", Accept="yes", Triggers="echo@1.service echo@2.service")
    for name in ("echo@1.service", "echo@2.service"):
        systemd.add(name, TriggeredBy="echo.socket")
    pause({"name": "echo.socket"})
    assert {unit["ActiveState"] for name, unit in systemd.units.items() if "echo" in name} == {"inactive"}
    assert give_back(systemd) == ["echo.socket"]


def test_timers_job_that_finishes_before_its_check_is_back(loan, systemd, monkeypatch):
    systemd.add("backup.service", TriggeredBy="backup.timer")
    systemd.add("backup.timer", Triggers="backup.service")
    pause({"name": "backup"})
    systemd.units["backup.service"]["Result"] = "success"
    monkeypatch.setattr(systemd, "start", lambda name, start=systemd.start: name == "backup.service" or start(name))
    assert give_back(systemd) == ["backup.timer", "backup.service"]


def test_script_is_not_stopped_for_processes_that_are_ours(loan, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "group_id", lambda _: os.getgid())
    resident = {"name": "ray", "running": f"echo {os.getpid()}", "stop": f": > {tmp_path}/stopped", "start": ":"}
    pause(resident)
    tick.tick()
    assert not (tmp_path / "stopped").exists()


@pytest.mark.parametrize(("boot", "state"), [("first-boot", "active"), ("second-boot", "inactive")])
def test_stopped_resident_is_stopped_again_only_if_a_reboot_started_it(loan, systemd, monkeypatch, boot, state):
    systemd.add("idle.service", "inactive")
    running(systemd, "stt")
    for _ in range(2):
        pause({"name": "idle"}, STT)
    running(systemd, "idle")
    monkeypatch.setattr(system, "boot_id", lambda: boot)
    assert undo.undo().released
    assert (systemd.state("idle.service"), systemd.state("stt.service")) == (state, "active")
