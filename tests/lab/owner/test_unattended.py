"""trial.run and a scheduled night, which give the nodes back however the command ends."""

import json
import shlex
import signal
from datetime import datetime, timedelta

import pytest
import yaml
from cli import installed, invoke_json, lab_trial, read_until, run, start
from lab_nodes import running_residents
from rig import eventually, kill_tree, on_loan

pytestmark = pytest.mark.lab
ASK = """curl -sf "$OPENAI_BASE_URL/completions" -d '{"prompt": "a"}'"""
OPENAI = """
import os, openai
chat = openai.OpenAI().chat.completions
asked = [{"role": "user", "content": "What is the capital of France?"}]
parts = chat.create(model=os.environ["SUBLET_MODEL"], messages=asked, max_tokens=12, temperature=0, stream=True)
print("openai heard:", "".join(each.choices[0].delta.content or "" for each in parts))
"""


def running(lent, command):
    flags = ["--inventory", lent.inventory, "--trial", lent.trial, "--yes", "--command", command]
    return start("invoke", "trial.run", *flags)


@pytest.mark.on("node-b")
def test_the_tunnel_outlives_ssh_and_a_failure_is_passed_on(rig, node_b, tmp_path):
    lent = rig(["node-b"])
    process = running(lent, f"{ASK}; echo; until [ -e {tmp_path}/cut ]; do sleep 0.2; done; {ASK} && exit 7")
    read_until(process, '"choices"')
    ours = 'p=$$; while [ $p != 1 ]; do echo $p; p=$(ps -o ppid= -p $p | tr -d " "); done'
    node_b.check_output(f"kill $(pgrep -f '^sshd(-session)?: [a-z]+(@notty)? *$' | grep -vxF \"$({ours})\")")
    (tmp_path / "cut").touch()
    said = process.communicate(timeout=300)[0]
    assert (process.returncode, "was lost, and is back" in said) == (7, True), said
    lent.assert_as_found()


@pytest.mark.full
@pytest.mark.on("node-b")
def test_ctrl_c_ends_the_command_and_the_loan(rig, node_b):
    lent = rig(["node-b"])
    process = running(lent, "echo Begun; sleep 600")
    read_until(process, "Begun")
    process.send_signal(signal.SIGINT)
    said = process.communicate(timeout=120)[0]
    assert process.returncode == 130, said
    lent.assert_as_found()


@pytest.mark.full
@pytest.mark.on("node-b")
def test_a_command_outlasts_the_fuse_and_a_killed_controller_does_not(rig, node_b):
    lent = rig(["node-b"], sublet_fuse="1m")
    process = running(lent, f"sleep 80; {ASK}; echo; sleep 600")
    read_until(process, '"choices"')
    assert running_residents(node_b) == []
    kill_tree(process.pid)
    eventually(lambda: not on_loan(node_b), 110)
    lent.assert_as_found()
    assert lent.told() == {"node-b": ["operator-lost"]}


@pytest.mark.full
@pytest.mark.on("node-b")
def test_a_scheduled_night_runs_its_command_and_a_refused_one_is_listed(rig, node_b, tmp_path):
    lent = rig(["node-b"])
    at, until = (f"{datetime.now() + timedelta(hours=each):%H:%M}" for each in (0, 1))
    flags = ["--trial", lent.trial, "--at", at, "--until", until, "--command", ASK, "--out", tmp_path]
    script = lent.json("site.schedule", *flags, SUBLET_RUNS=str(tmp_path / "runs"))["written"][0]
    node_b.check_output("mkdir /etc/sublet && echo 'gpus = none' > /etc/sublet/terms.ini")
    try:
        run("sh", script, expect=1)
    finally:
        node_b.check_output("rm -r /etc/sublet")
    assert "Paris" in run("sh", script).stdout
    lent.assert_as_found()
    refused, ran = invoke_json("trial.runs", SUBLET_RUNS=str(tmp_path / "runs"))["runs"]
    assert (refused["outcome"], refused["why"]) == ("skipped", "The owner does not lend GPU 0")
    assert (ran["outcome"], ran["trials"], ran["downtime"] > 0) == ("given back", ["lab"], True)


@pytest.mark.full
@pytest.mark.on("node-a")
def test_the_openai_client_and_the_evaluation_harness_on_real_vllm_which_is_then_left_idle(rig, node_a, tmp_path):
    lent = rig(["node-a"], real=True)
    (tmp_path / "key").write_text("a-key-of-the-trial")
    lent.trial = lab_trial(tmp_path, serve={"pipeline-parallel-size": 2}, api_key_file="key", idle="45s")
    programs = installed(tmp_path, "lm-eval[api]", "openai")
    capitals = [{"country": "France", "capital": "Paris"}, {"country": "Italy", "capital": "Rome"}]
    (tmp_path / "capitals.json").write_text(json.dumps(capitals))
    task = {
        "task": "capitals",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "capitals.json")}},
        "test_split": "test",
        "doc_to_text": "The capital of {{country}} is",
        "doc_to_target": " {{capital}}",
        "generation_kwargs": {"until": [".", ","], "max_gen_toks": 4},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (tmp_path / "task").mkdir()
    (tmp_path / "task/capitals.yaml").write_text(yaml.safe_dump(task))
    model = (
        '"model=$SUBLET_MODEL,base_url=$OPENAI_BASE_URL/completions,tokenizer_backend=None,tokenized_requests=False"'
    )
    harness = (
        f"HF_HOME={tmp_path} HF_HUB_OFFLINE=1 {programs}/lm_eval --model local-completions --model_args {model} "
        f"--include_path {tmp_path}/task --output_path {tmp_path}/scores --tasks"
    )
    flags = ["--trial", lent.trial, "--yes", "--command"]
    both = f"{programs}/python -c {shlex.quote(OPENAI)} && {harness} capitals"
    assert "Paris" in lent.invoke("trial.run", *flags, both).stdout.partition("openai heard:")[2]
    [scores] = tmp_path.glob("scores/*/results_*.json")
    assert json.loads(scores.read_text())["results"]["capitals"]["exact_match,none"] > 0
    lent.assert_as_found()

    lent.bringup()
    failed = run("invoke", "trial.run", "--inventory", lent.inventory, *flags, f"{harness} no-such-task", expect=1)
    assert "The command ended with status 1." in failed.stderr and on_loan(node_a)
    eventually(lambda: lent.invoke("trial.status", expect=None) and not on_loan(node_a), 150)
    lent.assert_as_found()
    assert lent.told() == {"node-a": ["idle"]}
