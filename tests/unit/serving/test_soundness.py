"""A server that gives the known answer, and may still be wrong."""

import threading

import pytest
from stand_ins import refused

from sublet_node.serving import soundness

KNOWN = {"prompt": "The capital of France is", "expect": "Paris"}


def copier(prompt, most):
    """Goes on with the last line as the one before it went, a word for a token."""
    *_, before, last = prompt.split("\n")
    return "".join(f" {word}" for word in before.removeprefix(last).split()[:most])


def check(ask, context=32768):
    soundness.check(ask, KNOWN, " Paris.", context)


def test_four_are_asked_at_once_and_one_is_long():
    together, lengths = threading.Barrier(4, timeout=30), []

    def ask(prompt, most):
        together.wait()
        lengths.append(len(prompt.split()))
        return copier(prompt, most)

    check(ask)
    assert sorted(lengths)[-2] < 50 < 2400 < max(lengths) < 4096 / 1.5


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda prompt, most: "!!!!" if len(prompt) > 2000 else copier(prompt, most), "with a prompt of 2,"),
        (lambda prompt, most: copier(prompt, 1) + "!" * (most - 1), "several requests at once it said ' Paris!!"),
        (lambda prompt, most: copier(prompt, most) if most == 2 else " Paris river stone apple", "candle forest table"),
    ],
    ids=["a long context", "decoding", "another request's cache"],
)
def test_corruption_is_refused(ask, said):
    with refused("wrong-answer", said, "enforce-eager"):
        check(ask)


def test_a_model_that_does_not_repeat_itself_is_held_only_to_the_known_answer():
    asked = []
    check(lambda prompt, _: asked.append(prompt) or " Paris, of course.")
    assert len(asked) == 8


def test_one_that_stops_half_way_by_its_own_choice_is_not_corrupt():
    """As Granite does with half its experts. It would give the last word, had it given the one before."""
    asked = []

    def ask(prompt, most):
        asked.append(prompt)
        return copier(prompt, most).partition(" forest")[0]

    check(ask)
    assert len(asked) == 5 and asked[-1].endswith("Paris candle")


@pytest.mark.parametrize(("context", "asked"), [(64, 0), (256, 4)])
def test_a_short_context_is_never_exceeded(context, asked):
    lengths = []
    check(lambda prompt, most: lengths.append(len(prompt.split()) * 1.4 + most) or copier(prompt, most), context)
    assert len(lengths) == asked and all(each < context for each in lengths)
