import gzip

import pytest
from cli import invoke, invoke_json, run

from sublet.tasks.diagnosing import LONGEST_LOG

FAILED = "\ufeff\x1b[36m(Worker pid=7)\x1b[0m torch.OutOfMemoryError: CUDA out of memory.\r\n\r\nbye\r\n"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "a server.log"


def test_a_log_as_a_terminal_saved_it_is_diagnosed(log):
    log.write_bytes(FAILED.encode() + b"\xff\0\0")
    [found] = invoke_json("trial.diagnose", "--log", log, expect=1)["findings"]
    assert (found["id"], found["message"]) == ("gpu-short", "torch.OutOfMemoryError: CUDA out of memory.")


def test_a_piped_log_is_read_as_its_engines():
    line = "echo 'std::bad_alloc' | invoke trial.diagnose --engine sglang-kt --log /dev/stdin"
    assert "runbooks/failures/ram-short.md" in run("sh", "-c", line, expect=1).stdout


def test_a_log_without_a_failure_says_where_it_ends(log):
    log.write_text("Loading shards: 40%\n")
    assert invoke("trial.diagnose", "--log", log).stdout.endswith("Its last line is: Loading shards: 40%\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\n", "is empty"), (gzip.compress(b"x"), "not UTF-8"), (LONGEST_LOG + 1, "32 MiB")],
    ids=["missing", "empty", "compressed", "huge"],
)
def test_what_is_no_log_is_refused(log, content, cause):
    if content:
        log.write_bytes(content if isinstance(content, bytes) else b"x" * content)
    assert cause in invoke("trial.diagnose", "--log", log, expect=2).stderr
