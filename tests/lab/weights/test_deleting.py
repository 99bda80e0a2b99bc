"""Only what is proved ours is deleted, and only what was named."""

from cli import lab_trial
from pytest import mark

pytestmark = [mark.lab, mark.full, mark.on("node-a", "node-c")]
STORE, ROOM = "/data/sublet", "/data/deleting-test"


def test_what_shares_a_number_with_the_loan_survives_it(rig, node_c):
    node_c.check_output("for n in 61183 999 998 997 996; do install -o $n -g $n /dev/null /dev/shm/db.$n; done")
    try:
        lent = rig(["node-c"])
        (lent.inventory / "host_vars/node-c.yml").write_text("sublet_gpus: [0]")
        lent.write_trial(**{"pipeline-parallel-size": 1})
        lent.play("lease", "ray")
        uid, gid = node_c.user("sublet").uid, node_c.group("sublet-loan").gid
        assert (uid, gid) == (779, 61182)
        node_c.check_output(f"install -o {uid} -g {gid} /dev/null /dev/shm/ours")
        node_c.check_output(f"install -o 70 -g {gid} /dev/null /dev/shm/db.new")
        node_c.check_output(f"systemd-run --quiet --collect --unit=db setpriv --reuid={uid} sleep 600")
        node_c.check_output(f"chmod -R go-w {STORE}")

        done = lent.json("trial.teardown")["nodes"]["node-c"]
        assert (done["released"], [each for each in done["differences"] if each["remove"]]) == (True, [])
        assert len(node_c.check_output("ls /dev/shm/db.*").split()) == 6
        assert not node_c.file("/dev/shm/ours").exists
        assert node_c.service("db").is_running
    finally:
        node_c.run("systemctl stop db; rm -rf /dev/shm/db.*")
    assert not node_c.user("sublet").exists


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


def test_a_purge_names_what_it_removes_and_enters_no_bind_mount(rig, node_c):
    lent, cache = rig(["node-c"]), f"{ROOM}/cache/0"
    (lent.inventory / "host_vars/node-c.yml").write_text(f"sublet_store: {ROOM}\n")
    node_c.check_output(f"mkdir -p {cache}/triton {cache}/bound {ROOM}-theirs && touch {ROOM}-theirs/thesis")
    try:
        node_c.check_output(f"mount --bind {ROOM}-theirs {cache}/bound")
        said = lent.invoke("trial.audit", "--purge", expect=3).stderr
        assert (f"will purge node-c:{cache}" in said, "rm -r" in said) == (True, False)
        assert node_c.check_output(f"find {cache} -mindepth 1").split() == [f"{cache}/bound", f"{cache}/bound/thesis"]
    finally:
        node_c.run(f"umount {cache}/bound; rm -r {ROOM} {ROOM}-theirs")
