"""The report of one run."""

from collections import defaultdict
from collections.abc import Iterator

from sublet import engines
from sublet.measure import telemetry
from sublet.measure.figures import MISSING, number
from sublet.measure.runs import Run
from sublet.quality import records
from sublet.report import benchmark, comparison, failure, quality
from sublet.report.document import Items, Part, Section, Table, Text
from sublet.sweep import ranking
from sublet_node import system
from sublet_node.audit.audit import CHANGED, UNKNOWN
from sublet_node.findings import RESIDUE
from sublet_node.records import Json

NO_GPU = (
    "A lab run: it had no GPU. The model ran on CPUs that all the nodes share, and the GPU listing is a stand-in. "
    "These figures say nothing of a GPU's speed."
)
PUBLISHED = Section(
    "The reference trial",
    [
        Text(
            "From technical note PT-TN-2026-010, and not measured by sublet: a 397B model in FP8 on three 96 GB GPUs, "
            "PP 3, with 64 GB of experts offloaded from each. The GPUs were 44-50% busy on one node, 71% on the other."
        ),
        Table(
            [
                ["Requests", "Total tokens/s", "First token"],
                ["One stream, cold", "1.86", "24.88 s"],
                ["One stream, warm", "8.80", "1.20 s"],
                ["4 at once, 128 tokens, 2 passes", "17.48 and 17.77", "1.65 s"],
            ]
        ),
    ],
    "published",
)


def of(run: Run) -> Section:
    heads, chief = [each[run.head] for each in run.trials], run.chief
    names = list(dict.fromkeys(each["name"] for each in heads))
    models = dict.fromkeys(each["trial"]["model"]["source"] for each in heads)
    parts: list[Part] = [*failure.parts(run), Text(f"{' and '.join(models)}, in loan {run.name}")]
    parts += [Text(NO_GPU, stands_out=True)] * run.is_lab
    table = [comparison.side_by_side(run.compared)] * (len(run.compared) > 1)
    results = [*(_sweep(each, len(names) > 1) for each in run.sweeps), *quality.sections(run), *benchmark.parts(chief)]
    parts += [_trials(heads), *table, *results] if len(heads) > 1 else [*results, *table]
    if others := [each for each in run.measurements if each is not chief]:
        folded = [Section(each.title, benchmark.parts(each), folded=True) for each in others]
        parts.append(Section("The other benchmarks of this loan", folded))
    parts += [_fleet(run), *(_versions(run, each) for each in run.trials), _residents(run), _residues(run), PUBLISHED]
    title = f"Trial {names[0]}" if len(names) == 1 else f"Trials {', '.join(names[:-1])} and {names[-1]}"
    return Section(title, [*parts, Section("Not measured", [Items(list(_unmeasured(run)))])])


def _trials(heads: list[Json]) -> Section:
    rows = [["Trial", "Model", "Runtime", "File"]]
    for each in heads:
        trial = each["trial"]
        engine = engines.known()[trial.get("engine", engines.DEFAULT)]
        runtime = f"{engine.title} {trial['runtime'].get(engine.release_key) or trial['runtime'].get('image')}"
        runtime += f" on Ray {ray}" if (ray := trial["runtime"].get("ray")) else ""
        rows.append([each["name"], trial["model"]["source"], runtime, each.get("file") or MISSING])
    return Section("The trials of this loan", [Table(rows, left=4)])


def _sweep(state: Json, names_its_trial: bool) -> Section:
    parts: list[Part] = [Table(ranking.table(state), left=3), Text(ranking.verdict(state), stands_out=True)]
    return Section(
        f"Sweep {state['sweep']}" + f" of trial {state['trial']}" * names_its_trial,
        [*parts, *quality.against_speed(state), Items(ranking.remarks(state))],
        "measured",
    )


def _fleet(run: Run) -> Section:
    rows = [["Node", "GPUs lent", "Fabric", "CPUs", "RAM"]]
    for node, settings in run.settings.items():
        host, hardware = settings["host"], run.chief.bench.get("hardware", {}).get(node, {})
        names = {gpu["index"]: gpu["name"] for gpu in hardware.get("gpus", [])}
        link = number(hardware.get("link_mbit") and hardware["link_mbit"] / 1000, " Gbit/s", 0)
        rows.append(
            [
                node + " (head)" * (node == run.head),
                ", ".join(names.get(index, f"GPU {index}") for index in host["gpus"]) or "none",
                f"{host['fabric_interface']}, {link}",
                str(next((each["cpus"] for each in run.telemetry[node] if each["kind"] == "host"), MISSING)),
                benchmark.gibibytes(hardware.get("ram")),
            ]
        )
    return Section("Fleet", [Table(rows, left=3)])


def _versions(run: Run, by_node: dict[str, Json]) -> Section:
    head = by_node[run.head]
    packages = engines.known()[head["trial"].get("engine", engines.DEFAULT)].packages
    names = ["python", *(name for name in packages if name != "ray" or head["trial"]["runtime"].get("ray"))]
    rows = [["Node", *names]]
    for node, settings in sorted(by_node.items()):
        found = (settings["runtime"] or {}).get("versions", {})
        rows.append([node, *(found.get(name) or MISSING for name in names)])
    commit, patches = (head["checkpoint"] or {}).get("commit"), ", ".join(head["trial"]["patches"])
    said = f"Checkpoint commit: {commit or MISSING}. Patches: {patches or 'none'}."
    if image := head["trial"]["runtime"].get("image"):
        said += f" Image: {image}, with the id {(head['runtime'] or {}).get('image', {}).get('id') or MISSING}."
    return Section(
        "Versions" + f" of trial {head['name']}" * (len(run.trials) > 1), [Table(rows, left=len(rows[0])), Text(said)]
    )


def _residents(run: Run) -> Section:
    rows = [["Node", "Resident", "Outcome", "Stops", "Time down"]]
    for node, record in run.loans.items():
        by_name = defaultdict(list)
        for pause in record["loan"].get("pauses", []):
            by_name[pause["resident"]].append(pause)
        rows += ([node, name, *_downtime(pauses)] for name, pauses in by_name.items())
    how = Text("From just before its stop until it had started again and passed its check, by its node's clock.")
    return Section("Residents", [Table(rows, left=3), how] if rows[1:] else [Text("No stop is on record.")], "measured")


def _downtime(pauses: list[Json]) -> list[str]:
    if any(each["status"] == "open" for each in pauses):
        return ["still down when last seen", MISSING, MISSING]
    if not all(each["since"] and each["until"] for each in pauses):
        return ["back" if all(each["status"] == "done" for each in pauses) else "DID NOT COME BACK", MISSING, MISSING]
    spans: list[list[int]] = []
    # A resident's parts, such as its socket and its service, are down together.
    for since, until in sorted((each["since"], each["until"]) for each in pauses):
        if spans and since <= spans[-1][1]:
            spans[-1][1] = max(until, spans[-1][1])
        else:
            spans.append([since, until])
    minutes, seconds = divmod(sum(until - since for since, until in spans), 60)
    return ["back", str(len(spans)), f"{minutes} min {seconds} s"]


def _residues(run: Run) -> Section:
    parts: list[Part] = []
    listed = {RESIDUE: "Residue", CHANGED: "Changed by someone else", UNKNOWN: "Unknown"}
    rows = [
        [node, listed[each["category"]], each["name"], each["detail"], system.amount(each["size"] or 0)]
        for node, audit in run.audits.items()
        for each in audit["differences"]
        if each["category"] in listed
    ]
    audited = [node for node, audit in run.audits.items() if audit["compared"]]
    if clean := [node for node in audited if not any(row[:2] == [node, listed[RESIDUE]] for row in rows)]:
        parts.append(Text(f"Teardown's audit found no residue on {', '.join(clean)}."))
    if unknown := [node for node in run.settings if node not in audited]:
        parts.append(Text(f"Not known for {', '.join(unknown)}: no teardown has audited it."))
    parts += [Table([["Node", "Kind", "What", "Detail", "Size"], *rows], left=4)] * bool(rows)
    return Section("Residues", parts, "measured")


def _unmeasured(run: Run) -> Iterator[str]:
    if run.is_lab:
        yield "Anything on a GPU: CUDA, NCCL, PCIe traffic and real offload."
    if not run.chief.bench:
        yield "Warm speed and telemetry: trial.bench was not run."
    elif missing := telemetry.of(run.chief).missing():
        yield f"Not reported by the nodes: {'; '.join(missing)}."
    if run.chief.bench and (cold := dict.fromkeys(each.name for each in run.compared if not each.bench)):
        yield f"Warm speed and telemetry of {', '.join(cold)}: trial.bench was not run while it served."
    yield "Telemetry while the model loaded, and during the cold request."
    yield "Bytes over PCIe. The driver's listing gives only the link's generation and width."
    if not any("against" in each for each in records.of_run(run.folder)):
        yield "The quality of answers, beyond the known answers of each start: trial.quality compared nothing."
    yield "Other prompt lengths and loads than those above, requests that arrive unevenly, and hours of running."
    yield from (f"Damaged, and left out: {each}." for each in run.damaged)
