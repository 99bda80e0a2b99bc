"""Why a run failed, with which its report begins."""

from sublet import engines
from sublet.loan import failure
from sublet.measure import runs
from sublet.report.document import Part, Section, Text
from sublet_node.findings import Finding
from sublet_node.serving import diagnosis, logs


def parts(run: runs.Run) -> list[Part]:
    """None for a run that did not fail. Plain playbooks, and a server that dies later, leave only the logs."""
    noted, head = runs.read_json(run.folder / failure.FILE), run.settings[run.head]
    if noted:
        with runs.reading(run.folder / failure.FILE):
            what, found = f"failed in step {noted['step']}", list(map(Finding.from_json, noted["findings"]))
    else:
        what, found = "lost its server", _of_logs(run)
    said: list[Part] = []
    for each in found:
        said.append(Text(f"{each.node}: " * bool(each.node) + each.message, stands_out=True))
        said.append(Text(f"Fix: {each.fix} " * bool(each.fix) + f"See {each.runbook}."))
    return [Section(f"Why trial {noted.get('trial') or head['name']} {what}", said)] if said else []


def _of_logs(run: runs.Run) -> list[Finding]:
    """A server that serves also logs errors, such as of a bad request. Only one that says it is dead has failed."""
    guide = engines.known()[run.settings[run.head]["trial"].get("engine", engines.DEFAULT)].log_guide()
    lines = logs.latest_start(run.text("serve.log"))
    is_dead = any(fatal in line for line in lines for fatal in guide["fatal_lines"])
    return [found] if is_dead and (found := diagnosis.of_log(lines, guide)) else []
