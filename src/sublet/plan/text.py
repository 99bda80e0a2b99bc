"""A plan for a person to read, from its JSON."""

import textwrap
from collections.abc import Iterator, Sequence

import yaml

from sublet.plan.alternatives import FOUR_BITS
from sublet.plan.settings import GIB
from sublet_node.records import Json
from sublet_node.system import amount

_STAGE_ROWS = {
    "experts": "experts",
    "other": "other",
    "weights": "weights",
    "KV cache": "cache",
    "working": "working",
    "give or take": "doubt",
    "budget": "budget",
    "least offload": "least_offload",
    "advised offload": "recommended_offload",
    "offloaded": "offloaded",
    "headroom": "headroom",
}
_NODE_ROWS = {
    "offloaded": "offloaded",
    "pinned": "pinned",
    "unified GPU": "gpu_budget",
    "object store": "object_store",
    "others": "ram_of_others",
    "needed": "needed",
    "peak": "peak",
    "limit": "limit",
    "RAM": "ram",
    "residents free": "ram_of_residents",
}
_VERDICTS = {"fits": "It fits.", "may not fit": "It may not fit.", "does not fit": "It does not fit as written."}
MOST_SHAPES = 12
WIDTH = 100


def lines(plan: Json) -> list[str]:
    serve, smoke = plan["serve"], plan["smoke"]
    return framed(
        plan,
        [
            list(_run("The trial", serve)),
            list(_estimates(serve)) if serve["stages"] else [],
            list(_run("The smoke run", smoke)) if smoke else [],
            list(_shapes(plan["shapes"])),
            list(_recommended(plan)),
            _listed("What else would work, as estimates", list(_alternatives(plan["alternatives"]))),
        ],
    )


def framed(plan: Json, body: list[list[str]]) -> list[str]:
    """Between the verdict and the rough figures."""
    runs = [run for run in (plan["serve"], plan["smoke"]) if run and "warnings" in run]
    sections = [
        [_VERDICTS[plan["verdict"]]],
        [_learned(run) for run in runs[:1] if run.get("learned_from")],
        _listed("Warnings", [note for run in runs for note in run["warnings"]]),
        [f"{plan['model']['source']}: {amount(plan['model']['size'])}"],
        *body,
        _listed("Rough figures", [note for run in runs for note in run["rough"]]),
    ]
    return [part for section in sections if section for line in ("", *section) for part in _wrapped(line)][1:]


def _alternatives(found: Json | None) -> Iterator[str]:
    if not found:
        return
    size, bits = amount(found["weights_that_fit"]), found["bits_that_fit"]
    kind = ", so try a 4-bit one, such as NVFP4, AWQ or GPTQ" if FOUR_BITS <= bits < 8 else ""
    yield f"A checkpoint of up to {size} would fit with no offload. That is about {bits:g} bits a weight{kind}."
    if (experts := found["cpu_experts"]) and experts["ram"]:
        where = f"As a 4-bit GGUF on one of these GPUs, with {amount(experts['ram'])} of experts computed in RAM"
        yield f"{where}, {from_ram(experts)}. See engine: llama-cpp."


def from_ram(found: Json) -> str:
    speeds = [f"{_speed(tokens)} with {name}" for name, tokens in found["ceilings"].items()]
    read = f"a token reads {amount(found['bytes_per_token'])} from RAM"
    return f"{read}, so the most tokens/s are {', '.join(speeds[:-1])} and {speeds[-1]} of DDR5"


def _learned(run: Json) -> str:
    said = f"It uses the memory that vLLM logged for this model on these GPUs, in run {run['learned_from']}."
    if not (measured := [str(number) for number, stage in enumerate(run["stages"]) if stage["is_measured"]]):
        return f"{said} That start had other settings, or logged only a part, so it only corrects the estimates."
    if len(measured) == len(run["stages"]):
        return said
    return f"{said} It logged only stage {' and '.join(measured)}, and the others' estimates are corrected by as much."


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, WIDTH, subsequent_indent="    ", break_on_hyphens=False) or [""]


def side_by_side(names: Sequence[str], columns: Sequence[Sequence[str]]) -> Iterator[str]:
    """As many columns as fit, and then the rest below."""
    room = WIDTH - 2 - max(map(len, names))
    across = max(1, room // (2 + max(len(cell) for column in columns for cell in column)))
    for first in range(0, len(columns), across):
        yield from [""] * bool(first)
        yield from _table(list(zip(names, *columns[first : first + across], strict=True)))


def _table(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """The first `left` columns are words, and the rest figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield (
            "  " + "  ".join((cell.ljust if n < left else cell.rjust)(widths[n]) for n, cell in enumerate(row)).rstrip()
        )


def gib(size: int) -> str:
    return f"{size / GIB:.{2 if 0 < abs(size) < 10 * GIB else 1}f}" if size else "0"


def _run(title: str, run: Json) -> Iterator[str]:
    shape = f"{title}: TP={run['tp']}, PP={run['pp']}"
    if not run["stages"]:
        yield f"{shape} cannot work."
        return
    yield f"{shape}, cpu-offload-gb {'auto = ' * run['auto']}{run['offload_gb']:g}. GiB on each GPU:"
    stages = []
    for number, stage in enumerate(run["stages"]):
        layers = f"{stage['first_layer']}-{stage['first_layer'] + stage['layers'] - 1}"
        stages.append([str(number), gpus_of(stage), layers, *(gib(stage[key]) for key in _STAGE_ROWS.values())])
    yield from side_by_side(["stage", "GPUs", "layers", *_STAGE_ROWS], stages)
    if run["least_offload_gb"] is None:
        yield "  No value of cpu-offload-gb makes this fit."
    else:
        least, advised = run["least_offload_gb"], run["recommended_offload_gb"]
        yield f"  cpu-offload-gb: the least that fits is {least}; {advised} is recommended."
    yield "Host RAM, in GiB:"
    rows = {name: key for name, key in _NODE_ROWS.items() if key != "gpu_budget" or _any(run, key)}
    nodes = [
        [name, "measured" if node["measured"] else "declared", *(gib(node[key]) for key in rows.values())]
        for name, node in run["nodes"].items()
    ]
    yield from side_by_side(["node", "hardware", *rows], nodes)


def gpus_of(stage: Json) -> str:
    nodes = dict.fromkeys(gpu["node"] for gpu in stage["gpus"])
    return " ".join(f"{n}:{','.join(str(gpu['index']) for gpu in stage['gpus'] if gpu['node'] == n)}" for n in nodes)


def _any(run: Json, key: str) -> bool:
    return any(node[key] for node in run["nodes"].values())


def _speed(tokens: float) -> str:
    return f"{tokens:,.{1 if tokens < 100 else 0}f}"


def _estimates(run: Json) -> Iterator[str]:
    estimates = run["estimates"]
    yield "Estimates, not measurements. Ceilings are for one stream, and leave out all computing:"
    if size := estimates["pcie_bytes_per_token"]:
        yield f"  PCIe: {amount(size)} a token, so at most {_speed(estimates['pcie_ceiling'])} tokens/s."
    else:
        yield "  PCIe: no weights cross it."
    if not estimates["links"]:
        yield "  Fabric: nothing crosses it."
        return
    yield f"  Fabric: {amount(estimates['fabric_bytes_per_token'])} a token."
    rows = [["link", "its ceiling, tokens/s", "with PCIe", f"seconds to carry {run['context']:,} prompt tokens"]]
    for link in estimates["links"]:
        name = f"{link['mbit'] / 1000:g} Gbit/s{' (yours)' * (link['mbit'] == estimates['link_mbit'])}"
        rows.append([name, _speed(link["fabric_ceiling"]), _speed(link["ceiling"]), f"{link['prompt_seconds']:.3f}"])
    yield from (f"  {line}" for line in _table(rows))


def _shapes(shapes: list[Json]) -> Iterator[str]:
    yield "Shapes:"
    shown = sorted(shapes, key=lambda shape: (-shape["tp"] * shape["pp"], shape["tp"]))
    rows = []
    for shape in shown[:MOST_SHAPES]:
        offload = f"fits with cpu-offload-gb {shape['offload_gb']}" if shape["offload_gb"] else "fits with no offload"
        rows.append([f"TP={shape['tp']}", f"PP={shape['pp']}", shape["obstacle"] or offload])
    yield from _table(rows, left=3)
    if shown[MOST_SHAPES:]:
        yield f"  --json has {len(shown) - MOST_SHAPES} more, on fewer GPUs."


def _recommended(plan: Json) -> Iterator[str]:
    if not plan["recommended"]:
        return
    yield "Recommended, for the trial file:"
    keys = {**plan["recommended"], **({"smoke": plan["recommended_smoke"]} if plan["recommended_smoke"] else {})}
    written = yaml.safe_dump(keys, default_flow_style=None, sort_keys=False, width=WIDTH - 40)
    yield from (f"  {line}" for line in written.splitlines())


def _listed(title: str, notes: list[str]) -> list[str]:
    return [f"{title}:", *(f"  - {note}" for note in dict.fromkeys(notes))] if notes else []
