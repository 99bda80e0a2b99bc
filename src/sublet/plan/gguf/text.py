"""llama.cpp's plan for a person to read, from its JSON."""

from collections.abc import Iterator

from sublet.plan import text
from sublet_node.records import Json
from sublet_node.system import amount

_ROWS = {"experts": "experts", "of them in RAM": "offloaded", "other": "other", "KV cache": "cache"}
_ROWS |= {"working": "working", "give or take": "doubt", "memory": "budget"}


def lines(plan: Json) -> list[str]:
    runs = {title: run for title, run in (("The trial", plan["serve"]), ("The smoke run", plan["smoke"])) if run}
    return text.framed(plan, [list(_run(title, run)) for title, run in runs.items()])


def _run(title: str, run: Json) -> Iterator[str]:
    shape = f"n-cpu-moe {'auto = ' * run['auto']}{run['n_cpu_moe']} of {run['layers']} layers"
    yield f"{title}: {shape}, {run['context']:,} tokens of context." + " GiB on each GPU:" * bool(run["stages"])
    columns = [
        [text.gpus_of(each), str(each["layers"]), *(text.gib(each[k]) for k in _ROWS.values())]
        for each in run["stages"]
    ]
    yield from text.side_by_side(["GPU", "layers", *_ROWS], columns) if columns else ()
    if run["least_n_cpu_moe"] is None:
        yield "  No value of n-cpu-moe makes this fit."
    else:
        least, advised = run["least_n_cpu_moe"], run["recommended_n_cpu_moe"]
        yield f"  n-cpu-moe: the least that fits is {least}; {advised} is recommended."
    for name, node in run["nodes"].items():
        yield f"  RAM on {name}: {amount(node['needed'])} is needed, and {amount(node['limit'])} is safe."
    if run["from_ram"]["bytes_per_token"]:
        yield f"  An estimate, not a measurement: {text.from_ram(run['from_ram'])}."
