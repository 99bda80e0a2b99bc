"""site.schedule, and the rule by which a night is skipped."""

import shutil
import subprocess
from datetime import datetime, timedelta

import pytest
from cli import ROOT, invoke, invoke_json
from stand_ins import refused

from sublet.site import schedule

WEEKNIGHTS = schedule.Hours.of("10pm", "06:00", "Mon..Fri")


@pytest.mark.parametrize(
    ("now", "starts"),
    [
        ("2027-01-08 22:00", True),
        ("2027-01-08 22:15", True),
        ("2027-01-08 22:16", False),
        ("2027-01-09 09:00", False),
        ("2027-01-09 22:00", False),  # a Saturday
    ],
)
def test_a_night_is_never_started_late(now, starts):
    now = datetime.fromisoformat(now)
    assert WEEKNIGHTS.night(now) == (datetime(2027, 1, 8, 22), datetime(2027, 1, 9, 6))
    assert (WEEKNIGHTS.why_not(now) is None) == starts


@pytest.mark.parametrize(
    "given", [("25:00", "6:00", None), ("2h", "6:00", None), ("6am", "6:00", None), ("1:00", "2:00", "Mo")]
)
def test_bad_hours(given):
    with refused("bad-argument"):
        schedule.Hours.of(*given)


def test_the_command_stays_text_and_systemd_accepts_the_units(tmp_path):
    line = """eval 'a "b"' $HOME 100%n\nnext"""
    flags = ["--at", "22:00", "--until", "06:00", "--days", "Fri..Mon", "--command", line, "--out", tmp_path / "50% $a"]
    script, service, timer = invoke_json("site.schedule", "--inventory", ROOT / "inventory/lab", *flags)["written"]
    with open(script) as file:
        printing = file.read().replace("\nexec ", "\nprintf '%s\\0' ")
    words = subprocess.run(["sh", "-c", printing], capture_output=True, text=True, check=True).stdout.split("\0")
    assert (words[1], words[7], words[-2]) == ("site.night", "Mon,Fri,Sat,Sun", f"--command={line}")
    if shutil.which("systemd-analyze"):
        checked = subprocess.run(["systemd-analyze", "verify", service, timer], capture_output=True, text=True)
        assert (checked.returncode, "sublet-lab" in checked.stderr) == (0, False), checked.stderr


def test_a_missed_night_touches_no_node_and_is_listed():
    at, until = (f"{datetime.now() + timedelta(hours=each):%H:%M}" for each in (-2, 2))
    done = invoke("site.night", "--at", at, "--until", until, "--trial", "lab", "--inventory", "/no/such", expect=1)
    assert "night-skipped" in done.stderr
    [night] = invoke_json("trial.runs")["runs"]
    assert (night["outcome"], night["trials"]) == ("skipped", ["lab"])
    assert at in night["why"] and night["why"] in invoke("trial.runs").stdout
