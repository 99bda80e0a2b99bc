import pytest

from sublet_node.residents import quiet, residents

DECLARED = [
    {"name": "stt", "gpus": [0]},
    {"name": "image", "gpus": [1]},
    {"name": "both", "gpus": [0, 1]},
    {"name": "unknown"},
    {"name": "on-the-cpu", "gpus": []},
    {"name": "image-ui", "needs": ["image"]},
    {"name": "captions", "gpus": [0], "needs": ["image-ui"]},
]


@pytest.mark.parametrize(
    ("gpus", "staying"),
    [([0], "image on-the-cpu image-ui"), ([1], "stt on-the-cpu"), ([0, 1], "on-the-cpu"), (None, "")],
)
def test_only_those_on_the_trials_gpus_stop_with_what_needs_them(gpus, staying):
    stopping = residents.in_the_way(DECLARED, gpus)
    assert [each["name"] for each in DECLARED if each not in stopping] == staying.split()


def test_one_on_another_gpu_that_systemd_would_stop_too_is_recorded(systemd):
    systemd.add("stt.service", RequiredBy="image.service")
    systemd.add("image.service")
    stopped = {gpu: {each["name"] for each in quiet.plan(DECLARED[:2], gpus=[gpu]).stops} for gpu in (0, 1)}
    assert stopped == {0: {"stt.service", "image.service"}, 1: {"image.service"}}
