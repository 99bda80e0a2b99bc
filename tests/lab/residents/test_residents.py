"""Ordinary services on which the promise could break, one way each. test_fleets.py mixes them."""

import time
from contextlib import contextmanager

from lab_nodes import RESIDENTS, RUNNER, is_active
from pytest import mark
from rig import at, eventually, on_loan, put

pytestmark = [mark.lab, mark.full, mark.on("node-a")]
UNITS = "/etc/systemd/system"
SERVE = "/usr/local/bin/lab-resident --port"


@contextmanager
def units(node, **texts):
    try:
        for name, text in texts.items():
            put(node, f"{UNITS}/{name}.service", f"{text}\n[Install]\nWantedBy=multi-user.target\n")
        node.check_output("systemctl daemon-reload")
        yield
    finally:
        node.run("/var/lib/sublet/sublet-node give-back")
        names = " ".join(texts)
        files = " ".join(f"{UNITS}/{name}.service" for name in texts)
        node.run(f"systemctl stop {names}; systemctl unmask --runtime {names}; systemctl disable {names}")
        node.run(f"rm -f {files}; systemctl daemon-reload; systemctl reset-failed")


def beside_its_own(rig, *declared, **options):
    own = [{"name": name} for name in RESIDENTS["node-a"]]
    return rig(["node-a"], residents={"node-a": [*own, *declared]}, **options)


def pids(node, pattern):
    return node.run("pgrep -f %s", f"[{pattern[0]}]{pattern[1:]}").stdout.split()


def test_scripts_are_known_by_their_processes_and_given_their_time(rig, node_a):
    """One's test and stop command match their own shell and a `tail`; the other takes 40 s to exit."""
    slow = "import signal, sys, time\nsignal.signal(15, lambda *_: (time.sleep(40), sys.exit()))\ntime.sleep(9999)\n"
    put(node_a, "/srv/train.py", "import time\ntime.sleep(9999)\n")
    put(node_a, "/srv/saver.py", slow)
    declared = [
        {
            "name": name,
            "start": f"nohup python3 /srv/{name}.py > /dev/null 2>&1 &",
            "stop": f"pkill -f 'python3 /srv/{name}.py'",
            "running": f"pgrep -f {name}.py",
        }
        for name in ("train", "saver")
    ]
    try:
        for line in (*(each["start"] for each in declared), "tail -f /srv/train.py > /dev/null 2>&1 &"):
            node_a.check_output("systemd-run --quiet --scope --collect sh -c %s", line)
        before = pids(node_a, "python3 /srv/")
        lent = beside_its_own(rig, *declared)
        lent.play("lease", "quiet")
        assert pids(node_a, "python3 /srv/") == []
        lent.invoke("trial.teardown")
        after = pids(node_a, "python3 /srv/")
        assert (len(after), set(after) & set(before)) == (2, set())
        assert "LC_ALL" not in node_a.check_output(f"tr '\\0' '\\n' < /proc/{after[0]}/environ")
        lent.assert_as_found()
    finally:
        node_a.run("pkill -KILL -f '/sr[v]/(train|saver)'")
        node_a.run("rm /srv/train.py /srv/saver.py")


def test_whatever_falls_with_a_resident_comes_back_and_what_its_owner_stops_does_not(rig, node_a):
    texts = {
        "backend": f"[Service]\nExecStart={SERVE} 8301\nExecStopPost=systemctl --no-block stop linked",
        "linked": f"[Service]\nExecStart={SERVE} 8302",
        "follower": f"[Unit]\nStopPropagatedFrom=backend.service\n[Service]\nExecStart={SERVE} 8303",
        "client": "[Service]\nExecStart=sh -c 'while curl -s 127.0.0.1:8301; do sleep 1; done; sleep 3'",
        "unrelated": f"[Service]\nExecStart={SERVE} 8304",
    }
    with units(node_a, **texts):
        node_a.check_output("systemctl start backend linked follower unrelated")
        eventually(lambda: node_a.run("curl -s 127.0.0.1:8301").succeeded)
        node_a.check_output("systemctl start client")
        lent = beside_its_own(rig, {"name": "backend", "check": at(8301)})
        lent.play("lease", "quiet")
        node_a.check_output("systemctl stop unrelated")
        eventually(lambda: not any(is_active(node_a, name) for name in texts))
        lent.invoke("trial.teardown")
        assert [name for name in texts if not is_active(node_a, name)] == ["unrelated"]


def test_a_unit_that_dies_five_seconds_after_the_timer_starts_it_is_reported_and_tried_again(rig, node_a):
    text = "[Service]\nExecStart=sh -c 'test -e /run/stand-in/sick || exec sleep infinity; sleep 5; exit 1'"
    with units(node_a, frail=text):
        node_a.check_output("systemctl start frail")
        lent = beside_its_own(rig, {"name": "frail"}, sublet_settle="15s")
        lent.play("lease", "quiet")
        lent.switch("sick")
        lent.switch("skew", 86400)
        eventually(lambda: lent.told() == {"node-a": ["expired", "resident-down"]})
        assert "frail.service" in str(lent.json("trial.status", expect=1)["findings"])
        node_a.check_output("rm /run/stand-in/sick")
        lent.wait_until_given_back()
        lent.assert_as_found()


@mark.parametrize("disabled", [True, False], ids=["disabled", "only-its-port-is-taken"])
def test_a_resident_that_has_a_successor_is_not_started(rig, node_a, disabled):
    text = f"[Service]\nExecStart={SERVE} 8301\nRestart=always"
    with units(node_a, old=text, new=text):
        node_a.check_output("systemctl enable --now old")
        eventually(lambda: node_a.run("curl -s 127.0.0.1:8301").succeeded)
        lent = beside_its_own(rig, {"name": "old", "check": at(8301)})
        lent.play("lease", "quiet")
        node_a.check_output(f"{'systemctl disable old;' * disabled} systemctl enable --now new")
        eventually(lambda: node_a.run("curl -s 127.0.0.1:8301").succeeded)
        [finding] = lent.json("trial.teardown", expect=3)["findings"]
        assert "old.service" in finding["message"]
        assert ("was disabled" if disabled else "new.service has taken its port") in finding["message"]
        assert (node_a.run("systemctl is-active old new").stdout.split(), on_loan(node_a)) == (
            ["inactive", "active"],
            False,
        )


def test_a_patch_that_cannot_be_reverted_at_expiry_is_reverted_later(rig, node_a):
    lent = rig(["node-a"])
    lent.play("lease", "shm", "ray", "patch", "quiet")
    patched = node_a.file(f"/opt/vllm/{RUNNER}").sha256sum
    node_a.check_output("mount --bind /opt/vllm /opt/vllm && mount -o remount,bind,ro /opt/vllm")
    try:
        lent.switch("skew", 86400)
        eventually(lambda: lent.tick(node_a) or is_active(node_a, "stt"))
        time.sleep(5)
        assert (on_loan(node_a), node_a.file(f"/opt/vllm/{RUNNER}").sha256sum) == (True, patched)
        lent.invoke("trial.status", expect=1)
    finally:
        node_a.check_output("umount --lazy /opt/vllm")
    lent.wait_until_given_back()
    lent.assert_as_found()


def test_a_check_whose_answer_never_ends_holds_nothing_up(rig, node_a):
    endless = (
        "import socket, threading, time\n"
        "def stream(link):\n"
        "    link.sendall(b'HTTP/1.1 200 OK\\r\\n\\r\\n')\n"
        "    while True: link.sendall(b'x'); time.sleep(0.2)\n"
        "server = socket.create_server(('127.0.0.1', 8301))\n"
        "while True: threading.Thread(target=stream, args=server.accept()[:1]).start()\n"
    )
    put(node_a, "/run/camera.py", endless)
    with units(node_a, camera="[Service]\nExecStart=python3 /run/camera.py"):
        node_a.check_output("systemctl start camera")
        lent = beside_its_own(rig, {"name": "camera", "check": at(8301)})
        lent.invoke("trial.status", timeout=120)
        lent.play("lease", "quiet", timeout=200)
        node_a.check_output("timeout 120 /var/lib/sublet/sublet-node give-back")
        assert is_active(node_a, "camera")
