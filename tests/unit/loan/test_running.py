"""The user's command under trial.run."""

import os
import signal
import time

import pytest

from sublet.loan import running


@pytest.mark.parametrize(
    ("line", "status"), [("true", 0), ("exit 7", 7), ("kill -9 $$", 137), ("no-such-program", 127)]
)
def test_its_status_is_as_a_shell_gives_it(line, status):
    assert running._exit_status_of(line, os.environ) == status


def test_one_that_ignores_a_signal_is_killed_with_what_it_started(monkeypatch, tmp_path):
    monkeypatch.setattr(running, "GRACE_SECONDS", 1)
    # An earlier test may have left the signal ignored, and one that came too early would end pytest.
    previous = signal.signal(signal.SIGTERM, lambda *_: None)
    line = f"trap '' TERM; sleep 1; (sleep 3; touch {tmp_path}/lived) & kill -TERM $PPID; wait"
    try:
        assert running._exit_status_of(line, os.environ) == 143
    finally:
        signal.signal(signal.SIGTERM, previous)
    time.sleep(2.5)
    assert not (tmp_path / "lived").exists()


def test_it_gets_the_trials_key_and_never_the_users_own(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-their-own")
    monkeypatch.setenv("no_proxy", "example.org")
    (tmp_path / "key").write_text("the trial's\n".replace(" ", "-"))
    with_key, without = (running.environment("http://127.0.0.1:9", "tiny", each) for each in (tmp_path / "key", None))
    assert (with_key["OPENAI_API_KEY"], without["OPENAI_API_KEY"]) == ("the-trial's", "none")
    assert (without["OPENAI_BASE_URL"], without["NO_PROXY"]) == ("http://127.0.0.1:9/v1", "example.org,127.0.0.1")
