import os
from pathlib import Path

import pytest
from stand_ins import LOAN, command_entry, open_loan, path_entry, pause, record

from sublet import console
from sublet_node import layout, system
from sublet_node.audit import audit, strangers, survey
from sublet_node.audit.audit import CHANGED, KEPT, ON_LOAN, UNKNOWN
from sublet_node.findings import RESIDUE
from sublet_node.ledger import ledger, undo
from sublet_node.machine import owners, shm

ME, GID, MIB = system.user_name(os.geteuid()), 61234, 1 << 20
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="gives files to other owners")


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path.resolve() / "store"


@pytest.fixture
def lend(systemd, sandbox, program, monkeypatch):
    """The real survey, of a node with one user, one unit and one port."""
    for name in ("passwd", "group"):
        (sandbox / "etc" / name).write_text("ada:x:1000:1000:Ada\n")
    systemd.add("stt.service")
    listening(program, 9000)
    (sandbox / "proc").mkdir()
    monkeypatch.setattr(owners, "PROC", str(sandbox / "proc"))
    monkeypatch.setattr(survey, "_mounts", dict)
    monkeypatch.setattr(survey, "_process", lambda pid: {"pid": pid, "unit": "stt.service" if pid == 9000 else None})
    monkeypatch.setattr(system, "group_of_process", lambda pid: GID if pid == 8000 else 0)
    # File times lag the clock by a few milliseconds.
    return lambda since=0: open_loan(node=lambda: survey.take([]) | {"at_ns": since})


@pytest.fixture
def lent(lend):
    lend()


def listening(program, *ports):
    """Each is held by the process of the same number."""
    program("ss", "".join(f"echo 'LISTEN 0 128 *:{port} *:* users:((x,pid={port},fd=3))'\n" for port in ports))


def record_our_group(tmp_path):
    record(path_entry(tmp_path / "work", "cleanup", owner=os.geteuid(), group=GID))


@pytest.fixture
def differences(store):
    def run():
        found = audit.audit(str(store), [])["differences"]
        return {each.name: each for each in found if each.name not in (layout.LEDGER, layout.LOGS)}

    return run


def categories(found):
    return {name: each.category for name, each in found.items()}


def test_node_that_was_never_lent_lists_only_its_store(store):
    (store / "checkpoints/tiny").mkdir(parents=True)
    found = audit.audit(str(store), [])
    assert (found["loan"], found["compared"]) == (None, False)
    assert [(each.category, each.detail, each.remove) for each in found["differences"]] == [(KEPT, "weights", None)]


def test_returned_node_differs_only_by_our_records(lent, store, tmp_path):
    pause({"name": "stt"})
    record(path_entry(tmp_path / "ours"))
    (tmp_path / "ours").touch()
    undo.undo()
    found = audit.audit(str(store), [])
    assert (found["loan"], found["compared"]) == (LOAN, True)
    assert [(each.category, each.name) for each in found["differences"]] == [(KEPT, layout.LEDGER)]


def test_open_loans_own_changes_are_kept_on_purpose(lent, differences, systemd, program, tmp_path):
    pause({"name": "stt"})
    record_our_group(tmp_path)
    systemd.add(layout.SERVER_UNIT)
    listening(program, 8000)
    found = differences()
    assert {"stt.service", layout.SERVER_UNIT, "*:8000", "*:9000"} < set(found)
    assert {(each.category, each.detail, each.remove) for each in found.values()} == {(KEPT, ON_LOAN, None)}
    assert all(each.on_loan for each in found.values())


def test_a_second_runtime_and_checkpoint_of_the_loan_are_kept_on_purpose(lent, differences, store):
    environment, weights = store / "environments/py3.12.3-0123456789ab", store / "checkpoints/two-0123456789ab"
    for path in (environment / "lib/vllm.py", environment / ".sublet-built", weights / "1.safetensors"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    Path(f"{weights}.checked").write_text('{"1.safetensors": []}')
    undo.undo()
    assert categories(differences()) == {str(environment): KEPT, str(weights): KEPT}


def test_what_others_did_is_theirs(lent, differences, systemd, program, sandbox, tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("first")
    record(path_entry(file))
    undo.undo()
    file.write_text("theirs")
    systemd.add("stt.service", "failed")
    systemd.add("user@1000.service")
    listening(program, 9000, 22)
    (sandbox / "etc/passwd").write_text("bo:x:1001:1001:Bo\n")
    Path(shm.PATH, "segment").touch()
    monkeypatch.setattr(survey, "_mounts", lambda: {"/mnt": {"state": "nfs"}})
    found = differences()
    assert categories(found) == dict.fromkeys(
        [str(file), "stt.service", "*:22", "ada", "bo", f"{shm.PATH}/segment", "/mnt"], CHANGED
    )
    assert found["stt.service"].detail == "was active, is failed"
    assert found["*:22"].detail == "was not there, is listening (pid 22)"


def test_what_is_ours_and_still_there_is_a_residue(lent, differences, systemd, program, sandbox, tmp_path):
    record_our_group(tmp_path)
    record(path_entry(layout.RUN), command_entry("user", "", "cleanup") | {"argv": ["userdel", "serve"]})
    program("userdel", "exit 0")
    undo.undo()
    Path(layout.RUN).mkdir()
    systemd.add(layout.RAY_UNIT)
    listening(program, 9000, 8000)
    for name, line in (("passwd", f"serve:x:900:900:{layout.USER_COMMENT}"), ("group", f"{layout.GROUP}:x:{GID}:")):
        with open(sandbox / "etc" / name, "a") as accounts:
            accounts.write(f"{line}\n")
    assert {(each.category, each.remove) for each in differences().values()} == {
        (RESIDUE, f"sudo rm -r -- {layout.RUN}"),
        (RESIDUE, f"sudo systemctl stop {layout.RAY_UNIT}"),
        (RESIDUE, "sudo kill -KILL 8000"),
        (RESIDUE, "sudo userdel serve"),
        (RESIDUE, f"sudo groupdel {layout.GROUP}"),
    }


def test_gpu_process_is_compared_by_name_and_sorted_by_group(lend, differences, tmp_path, monkeypatch):
    def on_the_gpu(**pids):
        listed = [{"gpu": 0, "pid": pid, "mib": 2, "name": name} for name, pid in pids.items()]
        monkeypatch.setattr(survey.gpus, "processes", lambda: listed)

    on_the_gpu(stt=1)
    lend()
    record_our_group(tmp_path)
    undo.undo()
    on_the_gpu(stt=2, game=3, worker=8000)
    found = differences()
    assert categories(found) == {"game on GPU 0": CHANGED, "worker on GPU 0": RESIDUE}
    assert (found["game on GPU 0"].remove, found["worker on GPU 0"].size) == (None, 2 * MIB)


def test_kind_that_cannot_be_read_is_unknown(lent, differences, program):
    undo.undo()
    program("ss", "exit 1")
    assert [(each.category, each.kind) for each in differences().values()] == [(UNKNOWN, "port")]


def test_fragment_is_reported_with_size_owner_and_command_and_left_alone(lent, differences, store):
    with open(fragment := store / "a fragment", "wb") as stream:
        stream.truncate(64 * MIB)
    undo.undo()
    [finding] = [each.finding() for each in differences().values()]
    assert finding.message.startswith(f"{fragment} (64 MiB, owned by {ME}) was left as it is")
    assert finding.fix.endswith(f"sudo rm -r -- '{fragment}'")
    assert (console.exit_status([finding]), fragment.exists()) == (3, True)


def test_stranger_from_before_the_loan_is_no_difference(lend, differences, store):
    (store / "old").touch()
    lend(since=(store / "old").stat().st_ctime_ns + 1)
    undo.undo()
    assert differences() == {}


def test_mount_that_could_not_shrink_comes_with_its_remount(lent, differences, monkeypatch):
    monkeypatch.setattr(system, "space", lambda _: (64 * MIB, 64 * MIB))
    record({"kind": "mount", "phase": "cleanup", "name": shm.PATH, "size": 1024 * MIB})
    monkeypatch.setattr(system, "space", lambda _: (1024 * MIB, 0))
    assert categories(differences()) == {shm.PATH: KEPT}
    undo.undo()
    [found] = differences().values()
    assert (found.category, found.remove) == (RESIDUE, f"sudo mount -o remount,size={64 * MIB} {shm.PATH}")


def test_only_anothers_files_stay_in_a_folder_of_the_serving_user(lent, differences, tmp_path):
    record(path_entry(work := tmp_path / "work", owner=os.geteuid() + 1))
    work.mkdir()
    (work / "fragment").touch()
    undo.undo()
    assert categories(differences()) == {str(work / "fragment"): RESIDUE}


@needs_root
def test_scratch_files_are_ours_by_their_group(lent, differences, sandbox, tmp_path):
    record_our_group(tmp_path)
    undo.undo()
    for name in ("tmp/ours", "tmp/theirs", "dev/shm/ours"):
        (sandbox / name).touch()
        os.chown(sandbox / name, -1, GID if "ours" in name else 0)
    assert categories(differences()) == {f"{sandbox}/tmp/ours": RESIDUE, f"{shm.PATH}/ours": RESIDUE}


def test_group_number_that_is_now_anothers_is_not_held_against_us(lent, differences, sandbox, tmp_path):
    record(path_entry(tmp_path / "work", owner=os.geteuid(), group=0))
    undo.undo()
    (sandbox / "tmp/theirs").touch()
    assert differences() == {}


def test_lost_starting_state_is_admitted(lent, store):
    Path(layout.LEDGER, "open/start.json").write_text("rot")
    assert audit.audit(str(store), [])["compared"] is False


def test_a_name_or_a_number_like_ours_earns_no_advice(lent, differences, systemd, program, sandbox, tmp_path):
    record_our_group(tmp_path)
    record(command_entry("user", "", "cleanup") | {"argv": ["userdel", "serve"]})
    undo.undo()
    systemd.add("sublet-notes.service")
    listening(program, 9000, 8000)
    (sandbox / "proc/8000").mkdir()
    (sandbox / "proc/8000/cgroup").write_text(f"0::/system.slice/docker-{'a' * 64}.scope\n")
    (sandbox / "etc/passwd").write_text("ada:x:1000:1000:Ada\nserve:x:900:900:\n")
    found = differences()
    assert categories(found) == dict.fromkeys(["sublet-notes.service", "*:8000", "serve"], CHANGED)
    assert {each.remove for each in found.values()} == {None}


@needs_root
def test_scratch_files_that_only_share_our_group_get_no_advice(lend, differences, sandbox, tmp_path):
    def put(name, uid):
        (sandbox / name).touch()
        os.chown(sandbox / name, uid, GID)

    put("dev/shm/before", 0)
    lend()
    record_our_group(tmp_path)
    undo.undo()
    put("tmp/theirs", 70)
    assert differences() == {}


def test_what_is_new_in_the_store_is_told_without_file_times(lend, differences, store):
    (store / "old").touch()
    lend(since=2**62)
    strangers.note(str(store))
    (store / "old").chmod(0o600)
    (store / "new").touch()
    os.utime(store / "new", (1, 1))
    strangers.note(str(store))
    undo.undo()
    assert categories(differences()) == {str(store / "new"): RESIDUE}


def test_thousands_of_differences_are_counted_and_the_largest_listed(lent, differences, store):
    for number in range(3000):
        (store / f"fragment-{number}").write_text("x" * (1 + (number == 999)))
    undo.undo()
    found = differences()
    assert (len(found), sum(each.count for each in found.values())) == (audit.LISTED + 1, 3000)
    assert (str(store / "fragment-999") in found, found[f"2,950 more below {store}"].remove) == (True, None)


def test_script_that_was_not_started_and_file_that_was_left_are_residues(lent, differences, tmp_path):
    (file := tmp_path / "runner.py").write_text("first")
    record(command_entry("daemon", "true", "residents"), path_entry(file))
    file.write_text("patched")
    with ledger.required() as book:
        for entry in book.entries:
            entry.update(status="left", detail="not now")
        book.save()
    found = differences()
    assert categories(found) == {"daemon": RESIDUE, str(file): RESIDUE}
    assert found[str(file)].remove is None
