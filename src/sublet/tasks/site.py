"""Starting on one's own machines."""

import os
import shlex
import sys
from pathlib import Path

from invoke import Collection, Context

from sublet.tasks import unattended
from sublet.tasks.base import Text, command
from sublet_node.findings import Finding, advice, refusal


@command(
    hosts="SSH destinations, as [USER@]HOST[:PORT] with commas between. The first is the head, and needs a GPU. "
    "`localhost` is this machine, with no SSH.",
    inventory="With --hosts, the folder to make; by default inventory/site. Without, one to use; by default the lab's.",
    ssh_config="An SSH configuration file to use in place of your own.",
)
def init(_: Context, hosts: Text = None, inventory: Text = None, ssh_config: Text = None, json: bool = False) -> None:
    """Make this folder a site, with an inventory of these hosts. Touches no node, and overwrites nothing."""
    from sublet import console, lab, paths
    from sublet.playing import runner
    from sublet.site import configuration, starter

    written = []
    if hosts is not None:
        folder = Path(os.path.expanduser(inventory) if inventory else os.path.relpath(paths.site() / "inventory/site"))
        settings = Path(os.path.expanduser(ssh_config)).absolute() if ssh_config else None
        written = starter.write(folder, starter.parse_hosts(hosts), settings)
    elif ssh_config:
        raise refusal("bad-argument", "--ssh-config is for the hosts of a new inventory", "Pass --hosts too.")
    else:
        folder = runner.find_inventory(inventory) if inventory else lab.inventory()
    written += configuration.write(paths.site(), folder.resolve())
    then = "site.discover" if hosts else "trial.plan --trial NAME" if inventory else "trial.bringup"
    if paths.site() / "ansible.cfg" not in written:
        then += f" --inventory {shlex.quote(str(folder))}"
    lines = [*(f"Wrote {os.path.relpath(file)}" for file in written), advice(f"Next: invoke {then}")]
    console.show({"inventory": str(folder), "written": list(map(str, written)), "findings": []}, lines, json)


@command(check="Print the proposals, and write nothing.")
def discover(_: Context, inventory: Text = None, check: bool = False, json: bool = False) -> None:
    """Find each node's GPUs, network, environments and residents, and propose its host variables."""
    from sublet import console
    from sublet.playing import results
    from sublet.playing.session import Session
    from sublet.site import proposal, writing

    session = Session(inventory)
    run = session.play("discover").checked()
    found = results.discovered(run)
    known = {name: each["discover_known"] for name, each in results.variables_set(run).items()}
    folder = (session.inventory if session.inventory.is_dir() else session.inventory.parent) / "host_vars"
    nodes, lines = {}, []
    for name, proposed in proposal.for_fleet(found).items():
        file = folder / f"{name}.yml"
        # A new file would hide the operator's own values, wherever in the inventory those are.
        theirs = known[name]["configured"] or any(
            os.path.lexists(folder / f"{name}{ending}") for ending in ("", ".yml", ".yaml", ".json")
        )
        if check or theirs:
            why = "it has variables already, so nothing was written" if theirs else f"would be {file}"
            lines += [f"# {name}: {why}", *proposed.lines, ""]
        else:
            writing.create(file, proposed.lines)
            residents = ", ".join(each["name"] for each in proposed.variables["sublet_residents"]) or "none"
            fabric = proposed.variables["sublet_fabric_interface"]
            lines += [f"Wrote {file}", f"  GPUs: {len(found[name]['gpus'])}; fabric: {fabric}; residents: {residents}"]
            lines += [f"  To settle: {doubt}" for doubt in proposed.doubts]
        written = None if check or theirs else str(file)
        nodes[name] = {**found[name], "proposed": proposed.variables, "doubts": proposed.doubts, "written": written}

    findings = []
    if not any(found[name]["gpus"] for name in found if known[name]["is_head"]):
        others = ", ".join(name for name in found if found[name]["gpus"]) or "a node on which nvidia-smi works"
        findings.append(Finding("gpu-missing", "The head has no GPU", f"Put one of these in the group head: {others}."))
    elif any(node["written"] for node in nodes.values()):
        plan = advice("invoke trial.plan")
        lines.append(f"Read them, then: {plan} --inventory {shlex.quote(str(session.inventory))} --trial NAME")
    console.show({"nodes": nodes, "findings": [each.to_json() for each in findings]}, lines, json)
    console.report(findings)
    sys.exit(console.exit_status(findings))


@command(
    weights="keep or delete the weights in the stores. Default: ask; with --yes, keep. The archive always stays.",
    yes="Do not ask.",
)
def remove(
    _: Context, inventory: Text = None, weights: Text = None, yes: bool = False, check: bool = False, json: bool = False
) -> None:
    """Remove every trace of sublet from the nodes that are not lent."""
    from sublet import console
    from sublet.playing.session import Session
    from sublet.site import removal

    nodes, lines, findings = removal.remove(Session(inventory), weights, yes, check)
    console.show({"nodes": nodes, "findings": [each.to_json() for each in findings]}, lines, json)
    console.report(findings)
    sys.exit(console.exit_status(findings))


collection = Collection(init, discover, unattended.schedule, unattended.night, remove)
