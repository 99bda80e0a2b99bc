"""A loan as the node's owner sees it, limits it and ends it."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import yaml
from cli import ids, lab_trial
from lab_nodes import RESIDENTS, ledger, running_residents
from rig import eventually, on_loan, put

pytestmark = pytest.mark.lab
TERMS = "/etc/sublet/terms.ini"


def stream(node, tokens):
    body = json.dumps({"prompt": "a", "stream": True, "max_tokens": tokens})
    return node.run("curl -sN localhost:8000/v1/completions -d %s", body).stdout


def wait_for_a_stream(node):
    eventually(lambda: node.run("curl -s localhost:8000/metrics | grep -q 'running.* 1$'").succeeded, 20)


@pytest.mark.on("node-a", "node-c")
def test_anyone_sees_the_loan_and_taking_a_worker_back_lets_a_request_finish(rig, node_a, node_c):
    lent = rig(["node-a", "node-c"], sublet_grace="1s")
    lent.switch("pace", "0 1")
    deadline = lent.bringup()["deadline"]
    said = node_a.check_output("runuser -u nobody -- env PATH=/usr/local/bin:/usr/bin sublet-node")
    assert said == node_a.file("/run/motd.d/sublet").content_string.strip()
    assert node_a.check_output("date -d @%s +%%H:%%M", str(deadline)) in said
    assert all(each in said for each in [*RESIDENTS["node-a"], "sudo /usr/local/bin/sublet-node give-back"])
    assert len(said.splitlines()) <= 5
    assert json.loads(node_a.check_output("/var/lib/sublet/sublet-node status"))["trial"] == "lab"
    assert "lent to a model trial" in node_a.run("systemctl start stt; systemctl status stt").stdout
    assert "held until" in lent.invoke("trial.extend", "--lease", "3h").stdout

    with ThreadPoolExecutor() as pool:
        asked = pool.submit(stream, node_a, 10)
        wait_for_a_stream(node_a)
        assert "under way: 1" in node_c.check_output("/usr/local/bin/sublet-node give-back")
        assert asked.result(timeout=1).endswith("[DONE]\n\n")
    lent.wait_until_given_back()
    lent.assert_as_found()
    assert lent.told(but=())["node-c"] == ["began", "extended", "taken-back"]


@pytest.mark.on("node-a")
def test_the_question_lists_what_would_fall_with_a_resident_and_until_when(rig, node_a):
    lent = rig(["node-a"], residents={"node-a": [{"name": "image"}, {"name": "stt", "gpus": []}]})
    lease = f"{datetime.now() - timedelta(minutes=3):%H:%M}"
    said = lent.invoke("trial.bringup", "--trial", lent.trial, "--lease", lease, expect=2).stderr
    assert "  node-a: image; and with them image-ui" in said
    assert re.search(r"will be held until .*, which is 23h5\dm from now", said)
    lent.assert_as_found()


@pytest.fixture
def in_berlin(node_b):
    node_b.check_output("mv /etc/localtime /etc/localtime.was || true")
    put(node_b, "/etc/localtime", Path("/usr/share/zoneinfo/Europe/Berlin").read_bytes())
    put(node_b, TERMS, "[terms]\r\nhours = 22:00-06:00\r\n")
    yield
    node_b.check_output("rm -r /etc/sublet /etc/localtime; mv /etc/localtime.was /etc/localtime || true")


@pytest.mark.on("node-b")
def test_with_no_controller_a_node_keeps_its_hours_across_midnight_and_the_clocks_change(in_berlin, rig, node_b):
    lent = rig(["node-b"])

    def set_clock(text):
        wanted = datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin"))
        lent.switch("skew", wanted.timestamp() - time.time())

    set_clock("2038-03-27 21:00")
    assert ids(lent.bringup(expect=1)) == [("node-b", "terms-refused")]
    assert running_residents(node_b) == ["model-server"]

    set_clock("2038-03-27 23:00")
    assert "lease-cut" in [each["id"] for each in lent.bringup("--lease", "24h")["warnings"]]
    assert node_b.check_output("date -d @%s '+%%d %%R %%Z'", str(ledger(node_b)["loan"]["ends"])) == "28 06:00 CEST"
    for moment in ("00:01", "03:01", "05:58"):
        set_clock(f"2038-03-28 {moment}")
        lent.tick(node_b)
        assert running_residents(node_b) == []
    set_clock("2038-03-28 06:00")
    eventually(lambda: not on_loan(node_b), 60)
    lent.assert_as_found()
    assert lent.told() == {"node-b": ["terms"]}


@pytest.mark.on("node-a", "node-c")
def test_an_idle_server_is_given_back_on_every_node_but_not_under_an_open_stream(rig, node_a, node_c):
    lent = rig(["node-a", "node-c"])
    lent.trial = lab_trial(lent.folder, serve={"pipeline-parallel-size": 2}, idle="15s")
    lent.switch("pace", "0 1")
    lent.bringup()
    assert stream(node_a, 35).endswith("[DONE]\n\n")
    assert on_loan(node_a) and on_loan(node_c)
    eventually(lambda: lent.invoke("trial.status", expect=None) and not on_loan(node_c), 120)  # which asks the server
    eventually(lambda: not on_loan(node_a), 60)
    lent.assert_as_found()
    assert lent.told() == {"node-a": ["idle"], "node-c": ["idle"]}


@pytest.mark.full
@pytest.mark.on("node-a")
def test_a_trial_on_one_gpu_leaves_the_other_gpus_residents_answering(rig, node_a):
    lent = rig(["node-a"], real=True, sample="lab-no-ray")
    found = lent.json("site.discover", "--check")["nodes"]["node-a"]["proposed"]["sublet_residents"]
    gpus = {each["name"]: each["gpus"] for each in found}
    assert gpus == {"stt": [0], "tts-1": [0], "tts-2": [0], "tts-3": [1], "image": [1]}
    file = lent.inventory / "host_vars/node-a.yml"
    host = yaml.safe_load(file.read_text()) | {"sublet_gpus": [1]}
    for each in host["sublet_residents"]:
        each |= {"gpus": gpus[each["name"]]} if each["name"] in gpus else {}
    file.write_text(yaml.safe_dump(host))
    lent.trial = lab_trial(lent.folder, sample="lab-no-ray", serve={"pipeline-parallel-size": 1})
    staying, done = ["stt", "tts-1", "tts-2", "consumer"], threading.Event()

    def answers():
        asked = "for port in 8101 8111 8112 8130; do curl -so /dev/null -w '%{http_code} ' localhost:$port/health; done"
        return [code for _ in iter(lambda: done.wait(0.5), True) for code in node_a.run(asked).stdout.split()]

    started = node_a.check_output(f"systemctl show -p InvocationID {' '.join(staying)}")
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(answers)
        try:
            assert "Paris" in lent.bringup()["answer"]
            assert running_residents(node_a) == staying
            assert lent.json("trial.status")["state"] == "serving"
            lent.invoke("trial.teardown")
        finally:
            done.set()
    assert len(heard.result()) > 40 and set(heard.result()) == {"200"}
    assert node_a.check_output(f"systemctl show -p InvocationID {' '.join(staying)}") == started
    lent.assert_as_found()
