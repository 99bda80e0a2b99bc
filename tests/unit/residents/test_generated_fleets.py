"""The generator and the judge of tests/lab/residents/test_fleets.py."""

import pytest
from cli import ROOT, run
from fleets import installer, judge
from fleets.generator import ENDINGS, FULL, HABITS, KINDS, SCRIPT, SMALL, UNIT, Fleet, Resident, generate

BACKEND = Resident(0, UNIT, check="tcp")
USER = Resident(1, SCRIPT, frozenset({"needs"}), backend=0)
ASLEEP = Resident(2, UNIT, frozenset({"stopped"}))
MASKED = Resident(3, UNIT, frozenset({"masked"}))
CRON = Resident(4, SCRIPT, frozenset({"cron"}))


def fleet(*residents, ending="teardown"):
    return Fleet(0, "node-a", ending, residents)


def look(pids, *log, ports=(8300,)):
    """`pids` has the resident's number for each process, and `log` "NUMBER INSTANCE WHAT" for each line."""
    processes = [f" {pid} 1 /bin/busybox sh /srv/fleet/resident tenant0{number}" for pid, number in pids.items()]
    sockets = [f"LISTEN 0 9 127.0.0.1:{port} 0.0.0.0:*" for port in ports]
    return judge.Look.read("\n".join([*processes, "==", *sockets, "==", *(f"1.0 tenant0{line}" for line in log)]))


def said(faults):
    return [fault.partition("): ")[2] for fault in faults]


def test_a_seed_gives_the_same_fleet_in_every_process():
    show = "from fleets import generator, installer; print(installer.install(generator.generate(7)))"
    shown = {run("python", "-c", show, cwd=ROOT / "tests/lab", PYTHONHASHSEED=each).stdout for each in "12"}
    assert shown == {installer.install(generate(7)) + "\n"}
    assert generate(7).residents != generate(19).residents


def test_the_full_set_has_300_residents_of_every_kind_and_habit_and_every_ending_on_both_nodes():
    residents = [resident for each in FULL for resident in each.residents]
    assert len(residents) >= 300
    assert {each.kind for each in residents} == {*KINDS}
    assert {habit for each in residents for habit in each.habits} == HABITS
    assert len({(each.node, each.ending) for each in FULL}) == 2 * len(ENDINGS)
    assert all(each.having("cron") for each in FULL if each.ending == "reboot")


def test_each_ending_has_a_fleet_that_leaves_sublet_no_excuse():
    def plain(each):
        return not any(resident.refusable or resident.has("dies always") for resident in each.residents)

    assert {each.ending for each in FULL if plain(each)} == {*ENDINGS}
    assert all(map(plain, SMALL))


@pytest.mark.parametrize("seed", range(24))
def test_leaving_out_what_may_be_refused_strands_no_dependent(seed):
    residents = generate(seed).residents
    backends = [residents[each.backend] for each in residents if each.backend is not None]
    assert backends
    assert all(each.check and each.declared and not each.refusable and not each.has("stopped") for each in backends)


def test_a_refusal_must_name_a_resident_that_gives_cause_and_no_other():
    mixed = fleet(BACKEND, MASKED)
    assert list(judge.refusal(mixed, "tenant03 is masked")) == []
    assert "no resident was named" in next(judge.refusal(mixed, "no"))
    assert next(judge.refusal(mixed, "tenant00 and tenant03")).startswith(f"{BACKEND} was refused")


@pytest.mark.parametrize(
    ("during", "faults"),
    [
        (look({}, "1 b stopping", "1 b stopped", "0 a stopping", "0 a stopped"), []),
        (look({10: 0}, "1 b stopped"), ["tenant00 ran during the loan"]),
        (look({}, "1 b stopping", "0 a stopped"), ["tenant01 was killed before it had finished stopping"]),
        (
            look({}, "0 a stopping", "1 b stopped", "0 a stopped"),
            ["tenant00 was stopped while tenant01 still needed it"],
        ),
    ],
)
def test_the_judge_sees_how_residents_were_stopped(during, faults):
    assert said(judge.quiet(fleet(BACKEND, USER), look({10: 0, 11: 1}), during)) == faults


@pytest.mark.parametrize(
    ("now", "later", "faults"),
    [
        (look({10: 0}), look({10: 0}), []),
        (look({}), look({10: 0}), ["tenant00 is down"]),
        (look({10: 0}), look({10: 0, 11: 0}), ["tenant00 runs 2 times"]),
        (look({10: 0}), look({11: 0}), ["tenant00 did not stay up"]),
        (look({10: 0}, ports=()), look({10: 0}), ["tenant00 was not yet listening"]),
        (look({10: 0}), look({10: 0, 12: 2}), ["tenant02 was stopped before the loan, and runs"]),
    ],
)
def test_the_judge_sees_what_runs(now, later, faults):
    assert said(judge.running([BACKEND, ASLEEP], now, later)) == faults


@pytest.mark.parametrize(
    ("resident", "log", "faults"),
    [
        (USER, ["1 a started LC_ALL="], []),
        (USER, [], ["tenant01 is not a new instance"]),
        (USER, ["1 a started LC_ALL=C"], ["tenant01 was started with LC_ALL=C"]),
        (USER, ["1 a started", "1 a orphaned", "1 b started"], ["tenant01 was started before tenant00 was ready"]),
        (USER, ["1 a started", "1 a stopped", "1 b started"], ["tenant01 was started 2 times"]),
        (ASLEEP, ["2 a started"], ["tenant02 was stopped before the loan, and was started"]),
        (CRON, ["4 a started by=cron"], []),
        (CRON, ["4 a started by="], ["a copy of tenant04 runs that is not its owner's"]),
    ],
)
def test_the_judge_sees_how_residents_came_back(resident, log, faults):
    after = look({10: resident.number}, *log)
    assert said(judge.history(fleet(resident, ending="reboot"), look({}), after)) == faults
