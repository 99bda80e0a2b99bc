"""Only what is proved ours is deleted, and only what was named."""

from cli import lab_trial
from pytest import mark

pytestmark = mark.full
STORE, ROOM = "/data/sublet", "/data/deleting-test"


def test_what_shares_a_number_with_the_loan_survives_it(rig, node_a):
    node_a.check_output("for n in 61183 999 998 997 996; do install -o $n -g $n /dev/null /dev/shm/db.$n; done")
    try:
        lent = rig(["node-a"])
        variables = lent.inventory / "host_vars/node-a.yml"
        variables.write_text(variables.read_text().replace("sublet_user: vllm", "sublet_user: sublet"))
        lent.play("lease", "shm", "ray")
        uid, gid = node_a.user("sublet").uid, node_a.group("sublet-loan").gid
        assert (uid, gid) == (779, 61182)
        node_a.check_output(f"install -o {uid} -g {gid} /dev/null /dev/shm/ours")
        node_a.check_output(f"install -o 70 -g {gid} /dev/null /dev/shm/db.new")
        node_a.check_output(f"systemd-run --quiet --collect --unit=db setpriv --reuid={uid} sleep 600")
        node_a.check_output(f"chmod -R go-w {STORE}")

        done = lent.json("trial.teardown")["nodes"]["node-a"]
        assert (done["released"], [each for each in done["differences"] if each["remove"]]) == (True, [])
        assert len(node_a.check_output("ls /dev/shm/db.*").split()) == 6
        assert not node_a.file("/dev/shm/ours").exists
        assert node_a.service("db").is_running
    finally:
        node_a.run(f"systemctl stop db; rm -rf /dev/shm/db.* {STORE}/cache/779")
    assert not node_a.user("sublet").exists


def test_teardown_keeps_the_weights_from_another_trial_and_from_a_missing_disk(rig, node_a, tmp_path):
    lent = rig(["node-a"], sublet_archive=f"{ROOM}/disk/archive")
    weights = node_a.check_output(f"ls {STORE}/checkpoints")
    lent.play("lease")
    other = lab_trial(tmp_path, "two", model={"source": "org/two"})
    done = lent.json("trial.teardown", "--trial", other, "--weights", "delete", "--purge", expect=1)
    assert (done["nodes"]["node-a"]["released"], done["nodes"]["node-a"]["purged"], done["deleted"]) == (True, [], [])

    unit = "/run/systemd/system/" + node_a.check_output(f"systemd-escape --path --suffix=mount {ROOM}/disk")
    node_a.check_output(f"mkdir -p {ROOM}/disk/archive")
    try:
        node_a.check_output(rf"printf '[Mount]\nWhat=/dev/absent\nWhere={ROOM}/disk\n' > %s", unit)
        refused = lent.invoke("trial.teardown", "--trial", lent.trial, expect=1).stderr
        assert f"will delete node-a:{STORE}/checkpoints/" in refused
        assert "nothing is mounted there [archive-unusable]" in refused
        assert node_a.check_output(f"ls -A {ROOM}/disk/archive") == ""
    finally:
        node_a.run(f"rm -r {ROOM} %s; systemctl daemon-reload", unit)
    assert node_a.check_output(f"ls {STORE}/checkpoints") == weights


def test_a_purge_names_what_it_removes_and_enters_no_bind_mount(rig, node_a):
    lent, cache = rig(["node-a"]), f"{ROOM}/cache/0"
    (lent.inventory / "host_vars/node-a.yml").write_text(f"sublet_store: {ROOM}\nsublet_gpus: [0]\n")
    node_a.check_output(f"mkdir -p {cache}/triton {cache}/bound {ROOM}-theirs && touch {ROOM}-theirs/thesis")
    try:
        node_a.check_output(f"mount --bind {ROOM}-theirs {cache}/bound")
        assert f"will purge node-a:{cache}" in lent.invoke("trial.audit", "--purge").stderr
        assert node_a.check_output(f"find {cache} -mindepth 1").split() == [f"{cache}/bound", f"{cache}/bound/thesis"]
    finally:
        node_a.run(f"umount {cache}/bound; rm -r {ROOM} {ROOM}-theirs")
