"""Whether anyone uses the server, and what a node does about it."""

import json
from pathlib import Path

import pytest
from stand_ins import events, move_deadline, take

from sublet_node import layout
from sublet_node.lease import lease, tick
from sublet_node.serving import use

VLLM = 'vllm:num_requests_running{{engine="0",model_name="a b"}} {}.0\nvllm:prompt_tokens_total{{engine="0"}} {}.0\n'
LLAMA = "# TYPE llamacpp:requests_processing gauge\nllamacpp:requests_processing {}\nllamacpp:prompt_tokens_total {}\n"


@pytest.fixture(params=[VLLM, LLAMA], ids=["vllm", "llama-cpp"])
def show(request, web, systemd, clock):
    def show(under_way=0, tokens=10):
        web.pages["/metrics"] = request.param.format(under_way, tokens).encode()

    take(seconds=None)
    Path(layout.RUN).mkdir()
    show.served = {"host": "127.0.0.1", "port": web.server_port, "has_key": False, "idle": 600}
    Path(layout.ENDPOINT).write_text(json.dumps(show.served))
    use.watch(True, None, 0, False)
    show()
    assert tick.tick() is None
    return show


def is_given_back_after(clock, seconds):
    clock.advance(seconds)
    return bool(tick.tick())


def test_a_request_starts_the_count_again(show, clock):
    assert not is_given_back_after(clock, 599)
    show(tokens=11)
    assert [is_given_back_after(clock, each) for each in (15, 599, 1)] == [False, False, True]
    assert events()[-1] == "given back by the node, because nobody used the server for 10m00s"


def test_an_open_stream_is_use(show, clock):
    show(under_way=1)
    assert use.under_way() == 1
    assert not any(is_given_back_after(clock, 601) for _ in range(3))


def test_our_own_question_is_not(show, clock):
    clock.advance(590)
    with use.not_counted(show.served):
        show(tokens=25)
        assert tick.tick() is None
    assert is_given_back_after(clock, 10)


def test_a_request_just_before_our_own_still_counts(show, clock):
    clock.advance(590)
    show(tokens=11)
    with use.not_counted(show.served):
        show(tokens=25)
    assert not is_given_back_after(clock, 599)


def test_counters_that_cannot_be_read_are_not_idleness(show, clock, web):
    del web.pages["/metrics"]
    assert not any(is_given_back_after(clock, 601) for _ in range(2))


def test_nor_is_a_bringup_that_is_under_way(show, clock):
    move_deadline(lease.set_fuse, 3600)
    assert not is_given_back_after(clock, 601)
