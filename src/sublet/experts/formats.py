"""Reads a trace: ours, vLLM's `routed_experts`, or the `route_trace` CSV. The content says which."""

import base64
import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from sublet import wording
from sublet.experts import FORMAT
from sublet.experts.routing import UNKNOWN, Ids, Request, Routing
from sublet_node import reading
from sublet_node.findings import refusal

COLUMNS = ("turn", "phase", "step", "layer", "slot", "expert")
# Far above any model's, and low enough that a damaged number cannot exhaust memory.
MOST_LAYERS, MOST_EXPERTS = 1024, 16384
MOST_BYTES = 1 << 30
MOST_ROUTES = 1 << 28


class _Recorded(BaseModel):
    prompt_tokens: NonNegativeInt
    routes: Any


class _Ours(BaseModel):
    model: str
    experts: PositiveInt
    expert_bytes: list[PositiveInt]
    dense_bytes: NonNegativeInt
    measured: dict[str, Any] = {}
    requests: list[_Recorded]


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0


class _Choice(BaseModel):
    routed_experts: Any = None


class _Response(BaseModel):
    model: str = ""
    usage: _Usage | None = None
    prompt_routed_experts: Any = None
    choices: list[_Choice]


def read(path: Path, experts: int | None = None, expert_bytes: int | None = None) -> Routing:
    """`experts` (per layer) and `expert_bytes` stand in for what the file says, or does not say."""
    try:
        routing = _parse(reading.file_or_pipe(path, MOST_BYTES))
        return _checked(replace(routing, model=routing.model or path.name), experts, expert_bytes)
    except OSError as error:
        raise refusal("bad-argument", f"{path} cannot be read: {error.strerror}", "Give --trace a file.") from error
    except MemoryError as error:
        raise refusal("bad-argument", f"{path} does not fit in memory", "Give --trace a shorter one.") from error
    except (ValueError, OverflowError, RecursionError, csv.Error) as error:
        cause = wording.problem(error.errors()[0]) if isinstance(error, ValidationError) else str(error)
        fix = "Record one with invoke experts.trace; docs/how-to/cache-experts.md describes the formats."
        raise refusal("bad-argument", f"{path.name} is not a usable trace: {cause}", fix) from error


def _parse(content: bytes) -> Routing:
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _from_vllm("", [Request(_routes(content), 0)])
    text = content.decode("utf-8-sig")
    if not text.strip():
        raise ValueError("it is empty")
    if text.lstrip()[0] not in "[{":
        return _from_csv(text)
    documents = list(_json_documents(text))
    if len(documents) == 1 and isinstance(documents[0], dict) and "choices" not in documents[0]:
        return _from_ours(documents[0])
    if len(documents) == 1 and isinstance(documents[0], list):
        documents = documents[0]
        if documents and isinstance(documents[0], list):
            return _from_vllm("", [Request(_routes(documents), 0)])
    responses = [_Response.model_validate(each) for each in documents]
    requests = [request for response in responses for request in _requests_of(response)]
    return _from_vllm(responses[0].model if responses else "", requests)


def _json_documents(text: str) -> Iterator[Any]:
    """One after another, as curl appends them."""
    position = 0
    while start := re.compile(r"\S").search(text, position):
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"its JSON is cut or damaged: {error}") from error
        yield document


def _routes(given: Any) -> Ids:
    """From nested lists, a .npy file's bytes, or those in base64."""
    wanted = "routes must be whole numbers, by token, layer and slot"
    try:
        if isinstance(given, str):
            given = base64.b64decode(given, validate=True)
        routes = np.load(io.BytesIO(given)) if isinstance(given, bytes) else np.array(given)
    except (EOFError, MemoryError, ValueError) as error:
        raise ValueError(f"{wanted} ({error})") from error
    if not isinstance(routes, np.ndarray) or routes.ndim != 3 or routes.dtype.kind not in "iu" or not routes.size:
        raise ValueError(wanted)
    return routes.astype(np.int64)


def _from_ours(document: dict[str, Any]) -> Routing:
    if "format" not in document:
        raise ValueError("it has neither the key format, as ours do, nor choices, as vLLM's responses do")
    if document["format"] != FORMAT:
        raise ValueError(f"it is of format {document['format']!r}, and this release reads format {FORMAT}")
    ours = _Ours.model_validate(document)
    requests = [Request(_routes(each.routes), each.prompt_tokens) for each in ours.requests]
    return Routing(ours.model, ours.experts, requests, ours.expert_bytes, ours.dense_bytes, ours.measured)


def _requests_of(response: _Response) -> Iterator[Request]:
    for choice in response.choices:
        if choice.routed_experts is None:
            raise ValueError(
                "a response has no routed_experts: the model is dense, or vLLM lacked --enable-return-routed-experts"
            )
        routes = _routes(choice.routed_experts)
        if response.prompt_routed_experts is None:
            yield Request(routes, response.usage.prompt_tokens if response.usage else 0)
        else:  # vLLM 0.21 gives the prompt's routing apart.
            prompt = _routes(response.prompt_routed_experts)
            yield Request(np.concatenate([prompt, routes]), len(prompt))


def _from_vllm(model: str, requests: list[Request]) -> Routing:
    """vLLM leaves zeros where it routed nothing: in a dense layer, or for a token that it did not compute."""
    _check_shapes(requests)
    if requests[0].routes.shape[2] > 1:
        for routes, _ in requests:
            routes[(routes == 0).all(-1)] = UNKNOWN
    return Routing(model, 0, requests)


def _from_csv(text: str) -> Routing:
    lines = text.splitlines()
    notes = [dict(re.findall(r"(\w+)=([^\s,]+)", line)) for line in lines if line.startswith("#")]
    version = re.match(r"# *route_trace (v\d+)", text)
    if version and version[1] != "v1":
        raise ValueError(f"it is route_trace {version[1]}, and this release reads v1")
    about = next((each for each in notes if "n_expert" in each), {})
    if about.get("n_expert") == "0":
        raise ValueError("its model is dense (n_expert=0)")
    turn, phase, step, layer, slot, expert, read_bytes = _table(lines).T
    if layer.max() >= MOST_LAYERS or slot.max() >= int(about.get("n_expert_used", 64)):
        raise ValueError(f"it has a layer or a slot that its model cannot have (up to {layer.max()} and {slot.max()})")
    tokens, token = np.unique(np.stack([turn, phase, step], 1), axis=0, return_inverse=True)
    if len(tokens) * int(layer.max() + 1) * int(slot.max() + 1) > MOST_ROUTES:
        raise ValueError(f"its tokens, layers and slots come to more than the limit of {MOST_ROUTES:,} choices")
    routes = np.full((len(tokens), layer.max() + 1, slot.max() + 1), UNKNOWN)
    routes[token, layer, slot] = expert
    if (routes != UNKNOWN).sum() < len(expert):
        raise ValueError("two rows have the same turn, phase, step, layer and slot")
    turns = (tokens[:, 0] == each for each in np.unique(turn))
    requests = [Request(routes[rows], int((tokens[rows, 1] == 0).sum())) for rows in turns]

    stated = {int(each["layer"]): int(each.get("expert_bytes", 0)) for each in notes if "layer" in each}
    sizes = [stated.get(each) or int(read_bytes[layer == each].max(initial=0)) for each in range(routes.shape[1])]
    dense_bytes = sum(int(each.get("dense_bytes", 0)) for each in notes)
    known = sizes if all(sizes[each] > 0 for each in np.unique(layer)) else None
    return Routing(Path(about.get("model", "")).name, int(about.get("n_expert", 0)), requests, known, dense_bytes)


def _table(lines: list[str]) -> Ids:
    """COLUMNS, then expert_bytes or zero."""
    reader = csv.reader("" if line.startswith("#") else line for line in lines)
    rows = (row for row in reader if any(map(str.strip, row)))
    first = next(rows, [])
    header = [name.strip().lower().replace(" ", "_") for name in first]
    if lacking := [name for name in COLUMNS if name not in header]:
        raise ValueError(
            f"it is not JSON or .npy, and as comma-separated text it has no column {', '.join(lacking)}"
            f" (line {reader.line_num} is {','.join(first)[:60]!r})"
        )
    places = [header.index(name) for name in (*COLUMNS, "expert_bytes") if name in header]
    table = []
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} fields, and the header {len(header)}")
        fields = [row[place].strip() for place in places]
        if not all(map(str.isdecimal, fields)) or fields[1] not in ("0", "1"):
            said = " ".join(f"{header[place]}={row[place]!r}" for place in places)
            raise ValueError(f"line {reader.line_num} needs whole numbers and a phase of 0 or 1: {said}")
        table.append([*map(int, fields), 0][: len(COLUMNS) + 1])
    if not table:
        raise ValueError("it has no rows, as for a dense model")
    return np.array(table, np.int64)


def _check_shapes(requests: list[Request]) -> None:
    if not requests:
        raise ValueError("it has no requests")
    if len({request.routes.shape[1:] for request in requests}) > 1:
        raise ValueError("its requests differ in their layers or slots, so they are not of one model")


def _checked(routing: Routing, experts: int | None, expert_bytes: int | None) -> Routing:
    """Also leaves out the dense layers."""
    _check_shapes(routing.requests)
    routes = np.concatenate([request.routes for request in routing.requests])
    highest, lowest = int(routes.max()), int(routes.min())
    experts = experts or routing.experts or highest + 1
    if experts < 2 or highest == UNKNOWN:
        raise ValueError("no token chooses between experts, so the model is dense")
    if lowest < UNKNOWN or highest >= min(experts, MOST_EXPERTS):
        wrong = lowest if lowest < UNKNOWN else highest
        raise ValueError(f"it names expert {wrong}, and they run from 0 to {min(experts, MOST_EXPERTS) - 1}")
    if not routing.top_k <= experts <= MOST_EXPERTS:
        raise ValueError(f"a layer cannot have {experts} experts when a token uses {routing.top_k}")
    if (routing.decoded == UNKNOWN).all():
        raise ValueError("it has only prompts, and no generated token")
    sizes = [expert_bytes] * routing.layers if expert_bytes else routing.expert_bytes
    if sizes is not None and len(sizes) != routing.layers:
        raise ValueError(f"it has expert_bytes for {len(sizes)} layers, and routes for {routing.layers}")
    routed = np.flatnonzero((routes != UNKNOWN).any((0, 2)))
    requests = [Request(each.routes[:, routed], each.prompt_tokens) for each in routing.requests]
    return replace(routing, experts=experts, requests=requests, expert_bytes=sizes and [sizes[n] for n in routed])
