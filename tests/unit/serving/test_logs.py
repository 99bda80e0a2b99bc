import pytest

from sublet_node import layout
from sublet_node.serving import logs

NCCL = "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"


def test_only_the_latest_start_is_read_and_without_colour(tmp_path):
    mark = layout.START_MARK.encode()
    (tmp_path / "log").write_bytes(mark + b"\nValueError: old\n" + mark + b"\n\x1b[1;36mnew\x1b[0m\n\n10%\r20% \xff\n")
    assert logs.since_start(str(tmp_path / "log")) == ["new", "10%", "20% \ufffd"]
    assert logs.since_start(str(tmp_path / "absent")) == []


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "its log is empty"),
        (["loading", "Killed"], "Killed"),
        (["(Worker) ERROR [a.py:1] ValueError: first", "RuntimeError: second"], "ValueError: first"),
        (["WARNING 04-29 09:00:00 [a.py:1] ImportError: optional", "KeyError: real", "bye"], "KeyError: real"),
        (["(Worker pid=7) INFO 04-29 09:00:00 [a.py:1] OSError: retrying", "KeyError: real"], "KeyError: real"),
        (["torch.OutOfMemoryError: CUDA out of memory.", "bye"], "torch.OutOfMemoryError: CUDA out of memory."),
        (["vllm: error: unrecognized arguments: --x", "bye"], "error: unrecognized arguments: --x"),
        ([f"(Worker pid=7) ERROR 04-29 09:00:00 [a.py:1] {NCCL}", "RuntimeError: the engine failed"], NCCL),
    ],
    ids=["empty", "no-exception", "first-of-two", "warning", "info", "dotted", "parser", "nccl-mentions-info"],
)
def test_cause_is_the_first_real_exception(lines, cause):
    assert logs.cause(lines) == cause


def test_what_is_copied_in_after_a_stop_is_not_the_cause(tmp_path):
    log = tmp_path / "ray.log"
    log.write_text(f"{layout.START_MARK}\nthe port is taken\n{layout.STOP_MARK}\ntail: cannot open raylet.err\n")
    assert logs.cause(logs.since_start(str(log))) == "the port is taken"
