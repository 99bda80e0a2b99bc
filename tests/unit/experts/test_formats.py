import base64
import io
import json
import re

import numpy as np
import pytest

from sublet.experts import formats
from sublet_node.findings import Refusal

# Two tokens of prompt and two generated, in two layers.
ROUTES = [[[0, 1], [2, 3]], [[1, 2], [3, 0]], [[5, 1], [2, 4]], [[1, 5], [4, 0]]]
OURS = {
    "format": 1,
    "model": "m",
    "experts": 6,
    "expert_bytes": [100, 200],
    "dense_bytes": 14,
    "requests": [{"prompt_tokens": 2, "routes": ROUTES}],
}
NOTES = """\
# route_trace v1
# model=/models/m arch=x n_layer=2 n_expert=6 n_expert_used=2
# layer=0 expert_bytes=100 dense_bytes=7
# layer=1 expert_bytes=200 dense_bytes=7
"""
HEADER = "turn,phase,step,layer,slot,expert,weight,residency,expert_bytes\n"
ROWS = "".join(
    f"0,{int(step >= 2)},{step},{layer},{slot},{expert},0.5,0,{(100 + 100 * layer) * slot}\n"
    for (step, layer, slot), expert in np.ndenumerate(ROUTES)
)
CSV = NOTES + HEADER + ROWS


def npy(routes, dtype=np.uint8):
    np.save(stream := io.BytesIO(), np.array(routes, dtype))
    return stream.getvalue()


def response(routed, **more):
    routed = base64.b64encode(routed).decode() if isinstance(routed, bytes) else routed
    return {"model": "m", "usage": {"prompt_tokens": 2}, "choices": [{"routed_experts": routed}], **more}


def ours(routes=ROUTES, prompt_tokens=2, **changes):
    return OURS | {"requests": [{"prompt_tokens": prompt_tokens, "routes": routes}]} | changes


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "m").write_bytes(content.encode() if isinstance(content, str) else content)
        return formats.read(tmp_path / "m", **options)

    return read


def summary(routing):
    return routing.model, routing.experts, [(each.routes.tolist(), each.prompt_tokens) for each in routing.requests]


@pytest.mark.parametrize(
    "content",
    [OURS, CSV, "\ufeff" + CSV.replace("\n", "\r\n") + "\r\n,,,\r\n", NOTES + HEADER + "\n".join(ROWS.split()[::-1])],
    ids=["ours", "csv", "csv-from-windows", "csv-reversed"],
)
def test_formats_that_give_sizes(read, content):
    routing = read(content)
    assert summary(routing) == ("m", 6, [(ROUTES, 2)])
    assert (routing.expert_bytes, routing.dense_bytes) == ([100, 200], 14)


def test_a_csv_without_its_notes_takes_sizes_from_its_rows_and_each_turn_is_a_request(read):
    routing = read(HEADER + ROWS + re.sub(r"(?m)^0", "1", ROWS))
    assert (summary(routing), routing.expert_bytes) == (("m", 6, [(ROUTES, 2)] * 2), [100, 200])


@pytest.mark.parametrize(
    ("content", "requests"),
    [
        (response(npy(ROUTES)), [(ROUTES, 2)]),
        (response(ROUTES[2:], prompt_routed_experts=ROUTES[:2]), [(ROUTES, 2)]),
        ([response(ROUTES)] * 2, [(ROUTES, 2)] * 2),
        (json.dumps(response(ROUTES), indent=1) + json.dumps(response(ROUTES)) + "\n", [(ROUTES, 2)] * 2),
        (response(npy(np.insert(ROUTES, 0, 0, axis=1))), [(ROUTES, 2)]),
        (npy(ROUTES, np.int32), [(ROUTES, 0)]),
        (ROUTES, [(ROUTES, 0)]),
    ],
    ids=["base64", "release-0.21", "list", "appended", "dense-first-layer", "npy", "bare-lists"],
)
def test_vllms_forms(read, content, requests):
    routing = read(content)
    assert (summary(routing), routing.expert_bytes) == (("m", 6, requests), None)


def test_options_supply_what_vllm_does_not_record(read):
    routing = read(response(ROUTES), experts=64, expert_bytes=9)
    assert (routing.experts, routing.expert_bytes) == (64, [9, 9])


MALFORMED = {
    "it is empty": " \n",
    "can't decode": b"\xff\xfe\x00",
    "cut or damaged": json.dumps(OURS)[:-20],
    "neither the key format": {"architectures": ["Llama"]},
    "of format 2": ours(format=2),
    "expert_bytes.1: give more than 0, not 0": ours(expert_bytes=[1, 0]),
    "expert_bytes for 1 layers, and routes for 2": ours(expert_bytes=[1]),
    "it has no requests": ours(requests=[]),
    "names expert 5, and they run from 0 to 3": ours(experts=4),
    "names expert -2": ours([[[-2, 1], [0, 1]]]),
    "cannot have 99999999999 experts": ours(experts=99_999_999_999),
    "no generated token": ours(prompt_tokens=4),
    "inhomogeneous": ours([[[0, 1], [2]]]),
    "whole numbers, by token": ours([[[0.5, 1]]]),
    "no routed_experts: the model is dense": response(None),
    "no token chooses between experts": response(npy(np.zeros((4, 2, 2)))),
    "base64": response("not base 64!"),
    "EOF": npy(ROUTES)[:-3],
    "not of one model": [response(ROUTES), response([[[1, 2]]])],
    "give keys under it": [1, 2],
    "route_trace v2": CSV.replace("v1", "v2"),
    "dense (n_expert=0)": NOTES.replace("n_expert=6", "n_expert=0") + HEADER,
    "no rows": NOTES + HEADER,
    "no column slot": CSV.replace("slot", "rank"),
    "(line 5 is 'turn;phase;step": CSV.replace(",", ";"),
    "expert='1' expert_bytes=''": CSV + "0,1,4,0,0,1,0.5,0,",
    "line 22 has 3 fields": CSV + "0,1,4",
    "line 22 needs whole numbers": CSV + "0,1,4,0,0,x,0.5,0,0",
    "a phase of 0 or 1": CSV + "0,2,4,0,0,1,0.5,0,0",
    "a layer or a slot": CSV + "0,1,4,99999999,0,1,0.5,0,0",
    "the same turn, phase, step, layer and slot": CSV + ROWS,
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_trace_is_refused_with_the_cause(read, cause):
    with pytest.raises(Refusal, match=re.escape(cause)) as refused:
        read(MALFORMED[cause])
    assert refused.value.findings[0].id == "bad-argument"
