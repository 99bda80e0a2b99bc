"""Expert locality: recording a model's routing, and replaying it against caches."""

import json as jsons
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from invoke import Collection, Context

from sublet import paths
from sublet.experts import MIB
from sublet.experts.job import DEVICES, DTYPES, PROMPTS, Job
from sublet.tasks.base import Text, command
from sublet_node import reading
from sublet_node.findings import advice, refusal

CHARTS = (".png", ".svg", ".pdf")
MOST_PROMPT_BYTES = 16 << 20


def _number(flag: str, text: str, least: float, most: float = 1e9, kind: Callable[[str], float] = float) -> float:
    try:
        number = kind(text)
    except ValueError:
        number = math.nan
    if not least <= number <= most:
        wanted = f"{'a whole' if kind is int else 'a'} number from {least:g} to {most:,.0f}"
        raise refusal("bad-argument", f"{flag} is {text!r}", f"Give {wanted}.")
    return number


def _choice(flag: str, text: Text, choices: Sequence[str]) -> Text:
    if text not in (None, *choices):
        raise refusal("bad-argument", f"{flag} is {text!r}", f"Give one of {', '.join(choices)}.")
    return text


def _output(flag: str, given: Text, default: str) -> Path:
    """Checked before the work, which can take hours."""
    path = Path(os.path.abspath(os.path.expanduser(given))) if given else paths.runs() / "experts" / default
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise refusal("bad-argument", f"{path} cannot be written: {error}", f"Give another {flag}.") from error
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise refusal("bad-argument", f"{path} is a folder, or is not writable", f"Give {flag} a file.")
    return path


def _prompts(prompt: Text, file: Text) -> Sequence[str]:
    if prompt is None and file is None:
        return PROMPTS
    try:
        content = reading.file_or_pipe(os.path.expanduser(file), MOST_PROMPT_BYTES) if file else b""
        lines = content.decode("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        message = f"{file} cannot be read: {getattr(error, 'strerror', error)}"
        raise refusal("bad-argument", message, "Give --prompts UTF-8 text.") from error
    if prompts := [each for each in (prompt or "", *lines) if each.strip()]:
        return prompts
    raise refusal("bad-argument", "There is no prompt", "Give --prompt some text, or --prompts a file with some.")


@command(
    model="A checkpoint's folder or a hub id, to trace on this machine.",
    node="Trace the trial's staged checkpoint on this node instead.",
    prompt="One prompt. Default: a built-in set of four.",
    prompts="A text file with a prompt on each line.",
    max_tokens="The longest answer, in tokens.",
    resident="The share of the experts to keep in memory, from 0 to 1. Default: 0.25.",
    budget_mib="The memory for experts, instead of --resident.",
    prefetch="Read the last token's experts one layer ahead.",
    device="cpu or cuda. Default: cuda if this machine has it; cpu on a node.",
    dtype=f"To compute in: {', '.join(DTYPES)}. Default: float32 on a CPU, else bfloat16.",
    out="The trace file. Default: a new one in runs/experts/.",
)
def trace(
    _: Context,
    model: Text = None,
    node: Text = None,
    inventory: Text = None,
    trial: Text = None,
    prompt: Text = None,
    prompts: Text = None,
    max_tokens: str = "64",
    resident: Text = None,
    budget_mib: Text = None,
    prefetch: bool = False,
    device: Text = None,
    dtype: Text = None,
    out: Text = None,
    json: bool = False,
) -> None:
    """Run a mixture-of-experts model with only some experts in memory, and record its routing."""
    from sublet import console
    from sublet.experts import sources
    from sublet_node.system import amount

    if bool(model) == bool(node) or (model and (inventory or trial)):
        fix = "Give --model for this machine, or --node with any --inventory and --trial."
        raise refusal("bad-argument", "Name one thing to trace", fix)
    if resident is not None and budget_mib is not None:
        raise refusal("bad-argument", "The budget is given twice", "Give --resident or --budget-mib.")
    job = Job(
        _prompts(prompt, prompts),
        int(_number("--max-tokens", max_tokens, 2, kind=int)),
        _number("--resident", "0.25" if resident is None else resident, 0, 1),
        None if budget_mib is None else _number("--budget-mib", budget_mib, 0),
        prefetch,
        _choice("--device", device, DEVICES),
        _choice("--dtype", dtype, DTYPES),
    )
    path = _output("--out", out, f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.getpid()}.json")
    recorded = sources.on(node, inventory, trial, job) if node else sources.here(str(model), job)
    try:
        path.write_text(jsons.dumps(recorded, separators=(",", ":")) + "\n")
    except OSError as error:
        raise refusal("trace-failed", f"{path} cannot be written: {error}", "Give another --out.") from error

    measured = recorded["measured"]
    answers = [{key: each[key] for key in ("prompt", "answer", "tokens")} for each in recorded["requests"]]
    reads = "O_DIRECT" if measured["direct_io"] else "plain reads, as the file system refuses O_DIRECT"
    lines = [
        *(f"> {each['prompt']}\n{each['answer'].strip()}\n" for each in answers),
        f"Speed   {measured['tokens_per_second']:.2f} tokens/s on {measured['device']}, in {measured['dtype']}",
        f"Faults  {measured['faults']:,} in {measured['lookups']:,} look-ups; {measured['prefetched']:,} prefetched",
        f"Read    {amount(measured['bytes_read'])} of experts, with {reads}",
        f"Memory  {amount(measured['peak_memory_mib'] * MIB)} at its peak, with {amount(recorded['dense_bytes'])}"
        f" of dense weights and a budget of {amount(round(measured['budget_mib'] * MIB))}",
        f"Next    {advice('invoke experts.locality')} --trace {path}",
    ]
    console.show({"trace": str(path), "model": recorded["model"], **measured, "requests": answers}, lines, json)


@command(
    trace="A trace from experts.trace, vLLM responses with routed_experts, or a route_trace CSV.",
    budget_mib="Cache sizes, such as 1000,4000. Default: from 5% to 75% of the experts.",
    memory_gib="For the verdict: the memory for weights. Default: the dense ones and a quarter of the experts.",
    link_gb_per_s="For the verdict: gigabytes a second from where the other experts lie.",
    target="For the verdict: the tokens a second that you need.",
    expert_mib="One expert's size, which vLLM does not record.",
    experts="The experts in a layer. Default: what the trace says, else the highest seen.",
    chart=f"The chart's file: {', '.join(CHARTS)}. Default: in runs/experts/, named after the trace.",
)
def locality(
    _: Context,
    trace: str,
    budget_mib: Text = None,
    memory_gib: Text = None,
    link_gb_per_s: str = "2",
    target: str = "5",
    expert_mib: Text = None,
    experts: Text = None,
    chart: Text = None,
    json: bool = False,
) -> None:
    """Replay a trace against cache policies, and say whether the experts can be cached or streamed."""
    from sublet import console
    from sublet.experts import formats, present
    from sublet.experts.locality import Machine, report

    listed = [] if budget_mib is None else budget_mib.split(",")
    budgets = [round(_number("--budget-mib", each, 0) * MIB) for each in listed]
    machine = Machine(
        None if memory_gib is None else round(_number("--memory-gib", memory_gib, 0) * 1024 * MIB),
        _number("--link-gb-per-s", link_gb_per_s, 1e-6) * 1e9,
        _number("--target", target, 1e-6),
    )
    _choice("The ending of --chart", Path(chart).suffix.lower() if chart else None, CHARTS)
    routing = formats.read(
        Path(os.path.expanduser(trace)),
        None if experts is None else int(_number("--experts", experts, 2, formats.MOST_EXPERTS, int)),
        None if expert_mib is None else round(_number("--expert-mib", expert_mib, 1e-6) * MIB),
    )
    if not routing.expert_bytes and (budgets or machine.memory is not None):
        raise refusal("bad-argument", f"{trace} does not say how large an expert is", "Give --expert-mib.")
    picture = _output("--chart", chart, f"{Path(trace).stem}.png")
    found = report(routing, budgets, machine)
    try:
        present.chart(found, picture)
    except OSError as error:
        raise refusal("bad-argument", f"{picture} cannot be written: {error}", "Give another --chart.") from error
    console.say(f"Chart: {picture}")
    console.show({**found, "chart": str(picture)}, list(present.lines(found)), json)


collection = Collection(trace, locality)
