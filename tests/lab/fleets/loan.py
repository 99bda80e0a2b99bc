"""Lends a fleet's node, ends the loan in the fleet's way, and gathers the judge's faults."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import cli
import yaml
from as_found import fleet_state
from lab_nodes import host
from rig import SWITCHES, TOLD, eventually, on_loan

from fleets import installer, judge

NOTIFY = f'echo "$SUBLET_EVENT $SUBLET_MESSAGE" >> {TOLD}'
# Longer than a resident takes to die, and than cron takes to start one.
WAITS = {"sublet_settle": "4s", "sublet_boot_wait": f"{installer.CRON_SECONDS + 14}s"}
LATER_SECONDS = 3
GIVE_BACK = f"rm -rf {SWITCHES}; /var/lib/sublet/sublet-node give-back"


def shell(node, script):
    done = node.run("sh -c %s", script)
    assert done.rc == 0, done.stderr[-3000:]
    return done.stdout


@contextmanager
def installed(fleet):
    node = host(fleet.node)
    try:
        shell(node, installer.install(fleet))
        yield
    finally:
        node.run("sh -c %s", installer.cure(fleet) + GIVE_BACK)
        shell(node, installer.uninstall(fleet))
        node.run("sh -c %s", GIVE_BACK)  # After a fault, a loan may end only once its residents are gone.


def faults_of(fleet, rig, **code):
    """`code` has cli.run's options for another commit's code."""
    settings = next(code.get("cwd", cli.ROOT).glob("docs/**/settings.md")).read_text()
    known = {name: value if name in settings else None for name, value in WAITS.items()}
    with installed(fleet):
        loan = Loan(fleet, rig([fleet.node], sublet_notify=NOTIFY, **known), code)
        loan.run()
        if loan.faults:  # pytest shows it
            print(*fleet.residents, *loan.look().log, *loan.told(), sep="\n")
        return list(dict.fromkeys(loan.faults))


class Loan:
    def __init__(self, fleet, rig, code):
        self.fleet, self.rig, self.code, self.faults = fleet, rig, code, []
        [self.node] = rig.nodes
        self.file = rig.inventory / f"host_vars/{fleet.node}.yml"
        self.variables = yaml.safe_load(self.file.read_text())
        self.began = time.monotonic()
        self.declare()

    def run(self):
        while not self.faults:
            before = self.look()
            refused = self.preflight(before) or self.lend(before)
            if not refused:
                return
            self.faults += judge.refusal(self.fleet, refused)
            self.leave_out(judge.named(self.fleet, refused))

    def preflight(self, before):
        """Only for the sake of time is it left to bringup where nothing may be refused."""
        if not any(each.refusable for each in self.fleet.residents):
            return None
        if refused := self.step("trial.preflight"):
            self.faults += judge.untouched(self.fleet, before, self.look())
            self.compare()
        return refused

    def lend(self, before):
        """Returns the refusal, if the node was never quiet."""
        if self.fleet.ending == "rollback":
            return self.roll_back(before)
        if not (refused := self.step("trial.lease")):
            shell(self.node, installer.begin_restarts(self.fleet))
            refused = self.step("trial.quiet", "--yes")
        if refused:
            self.task("trial.teardown")
            return self.given_up(refused)
        during = self.while_lent(before)
        self.judge_ending(during, self.task("trial.teardown") if self.fleet.ending == "teardown" else self.end_alone())
        return None

    def roll_back(self, before):
        """The server dies as it loads."""
        self.rig.switch("loading")
        with ThreadPoolExecutor() as pool:
            bringup = pool.submit(self.step, "trial.bringup", "--yes")
            while not bringup.done() and not self.rig.is_loading(**self.code):
                time.sleep(1)
            if bringup.done():
                return self.given_up(bringup.result())
            during = self.while_lent(before)
            self.node.check_output("systemctl kill --signal=KILL sublet-server")
            said = bringup.result()
        if not said:
            self.faults.append("bringup succeeded without a server")
        self.judge_ending(during, said if judge.named(self.fleet, said) else "")
        return None

    def given_up(self, refused):
        """A refusal that came late has to leave the node as an early one would."""
        self.faults += judge.running(self.fleet.residents, *self.look_twice())
        self.compare()
        return refused

    def while_lent(self, before):
        during = self.look()
        self.faults += judge.quiet(self.fleet, before, during)
        shell(self.node, installer.sicken(self.fleet))
        return during

    def end_alone(self):
        """Returns what the node has said against any resident."""
        if self.fleet.ending == "reboot":
            cli.invoke("lab.reboot", "--node", self.fleet.node)
        else:
            self.rig.switch("skew", 86400)
        doomed = self.fleet.having("dies always")

        def over():
            self.rig.tick(self.node)
            if not on_loan(self.node):
                return True
            if not doomed or not {*doomed} <= {*judge.named(self.fleet, "\n".join(self.told()))}:
                return False
            look = self.look()  # It may tell of one while it still waits for another.
            return not any(judge.running(self.fleet.without(doomed).residents, look, look))

        self.wait(over)
        if self.fleet.ending == "reboot":
            jobs = {each.name for each in self.fleet.having("cron")}
            eventually(lambda: jobs <= {event.name for event in self.look().log if "by=cron" in event.details}, 60)
        self.note("the node acted alone")
        said = "\n".join(line for line in self.told() if judge.named(self.fleet, line))
        if not {*doomed} <= {*judge.named(self.fleet, said)}:
            said += self.task("trial.status")
        return said

    def judge_ending(self, during, said):
        """Only one that dies may be down, and only if that was said. Once cured, it must return with no help."""
        blamed = judge.named(self.fleet, said)
        excused = [each for each in blamed if each.has("dies once", "dies always")]
        if said and (not blamed or blamed != excused):
            self.faults.append(f"it failed over {', '.join(str(e) for e in blamed if e not in excused)}: {said}")
        for each in self.fleet.having("dies always"):
            if each not in blamed:
                self.faults.append(f"{each}: it keeps dying, and nobody was told")
        now, later = self.look_twice()
        self.faults += judge.running(self.fleet.without(excused).residents, now, later)
        if excused:
            shell(self.node, installer.cure(self.fleet))
            self.wait(lambda: self.rig.tick(self.node) or not on_loan(self.node))
            now, later = self.look_twice()
            self.faults += (f"once cured: {fault}" for fault in judge.running(excused, now, later))
        self.faults += judge.history(self.fleet, during, later)
        self.compare()

    def leave_out(self, residents):
        self.note(f"refused: {', '.join(map(str, residents))}")
        shell(self.node, installer.remove(self.fleet, residents))
        self.fleet = self.fleet.without(residents)
        self.declare()
        self.rig.before = fleet_state(self.rig.names)

    def declare(self):
        """Beside the node's own residents, which hold its GPUs; and not in an order that would do for starting."""
        ours = [installer.declaration(each) for each in reversed(self.fleet.residents) if each.declared]
        residents = {"sublet_residents": self.variables["sublet_residents"] + ours}
        self.file.write_text(yaml.safe_dump(self.variables | residents))

    def step(self, task, *more):
        return self.task(task, "--trial", self.rig.trial, *more)

    def task(self, task, *more):
        """Nothing if it exits 0. Otherwise its findings: a list of every resident's state accuses none."""
        done = self.rig.invoke(task, "--json", *more, expect=None, **self.code)
        self.note(f"{task} exited {done.returncode}")
        if not done.returncode:
            return ""
        findings = "; ".join(f"[{each['id']}] {each['message']}" for each in json.loads(done.stdout)["findings"])
        return f"{task} exited {done.returncode}: {findings}"

    def told(self):
        return self.rig.lines(self.node, TOLD)

    def look(self):
        return judge.Look.read(shell(self.node, judge.LOOK))

    def look_twice(self):
        now = self.look()
        time.sleep(LATER_SECONDS)
        return now, self.look()

    def compare(self):
        def differences():
            changed = fleet_state(self.rig.names) ^ self.rig.before
            return sorted(f"{'gone' if line in self.rig.before else 'new'}: {line}" for line in changed)

        try:
            eventually(lambda: not differences(), 10)
        except AssertionError:
            self.faults.append(f"the node is not as found: {differences()}")

    def wait(self, condition):
        """The judge says what is wrong if it never happens."""
        with suppress(AssertionError):
            eventually(condition)

    def note(self, what):
        print(f"{time.monotonic() - self.began:4.0f} s  {what}")
