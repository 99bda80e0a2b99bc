import json
import os
import shutil
from pathlib import Path

import pytest

from sublet_node import files
from sublet_node.machine import store

ENVIRONMENT = "environments/py3.12.3-0123456789ab"
WEIGHTS = "checkpoints/tiny-0123456789ab"
CACHE = f"cache/{os.geteuid()}"
# What the tests write there is not that user's.
OTHERS_CACHE = f"cache/{os.geteuid() + 1}"


class Store:
    def __init__(self, root):
        self.root = root
        for name in (f"{ENVIRONMENT}/lib/vllm.py", f"{WEIGHTS}/shards/1.safetensors", f"{CACHE}/triton/kernel"):
            self.put(name)
        self.put(f"{WEIGHTS}.checked", json.dumps({"shards/1.safetensors": []}))
        self.put(f"{WEIGHTS}.sha256")
        for record, folder in (("runtimes/ours", ENVIRONMENT), ("runtimes/adopted", ".."), ("checkpoints/w", WEIGHTS)):
            self.put(f"{record}.json", json.dumps({"format": store.FORMAT, "path": str(root / folder)}))
        self.built = self.put(f"{ENVIRONMENT}/{store.BUILT}", "").stat().st_mtime_ns

    def put(self, name, text="1234"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def put_later(self, name):
        """File times move in steps of milliseconds."""
        while self.put(name).stat().st_ctime_ns <= self.built:
            pass

    def strangers(self):
        return [os.path.relpath(path, self.root) for path in store.examine(str(self.root))[1]]

    def purge(self, **options):
        return {os.path.relpath(e["path"], self.root): e["size"] for e in store.purge(str(self.root), **options)}

    def files(self):
        return {str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file()}


@pytest.fixture
def filled(tmp_path):
    return Store(tmp_path.resolve() / "store")


def test_what_we_put_there_is_kept_and_no_stranger(filled):
    kept = {os.path.relpath(path, filled.root): what for path, what in store.kept(str(filled.root)).items()}
    assert kept == {ENVIRONMENT: "an environment", WEIGHTS: "weights", CACHE: "compiled kernels"}
    assert filled.strangers() == []


def test_store_that_was_never_made_is_empty(tmp_path):
    absent = str(tmp_path / "store")
    assert (store.kept(absent), store.examine(absent), store.purge(absent)) == ({}, ({}, []), [])


@pytest.mark.parametrize("name", [f"{WEIGHTS}.incoming/2.part", "environments/py3.12.3-ba9876543210/lib/half.py"])
def test_unfinished_work_is_no_stranger(filled, name):
    filled.put_later(name)
    assert filled.strangers() == []


@pytest.mark.parametrize(
    ("name", "reported"),
    [
        ("notes/today.txt", "notes"),
        ("checkpoints/fragment", None),
        ("runtimes/fragment", None),
        (f"{WEIGHTS}/shards/fragment", None),
        (f"{WEIGHTS}/.cache/download/fragment", f"{WEIGHTS}/.cache"),
        (f"{ENVIRONMENT}/lib/theirs.py", None),
        (f"{OTHERS_CACHE}/fragment", None),
        ("environments/adas-own/bin/python", "environments/adas-own"),
    ],
)
def test_stranger_is_named_and_survives_every_purge(filled, name, reported):
    filled.put_later(name)
    for _ in range(2):
        filled.purge()
        assert name in filled.files()
        assert filled.strangers() == [reported or name]
    assert not {f"{ENVIRONMENT}/lib/vllm.py", f"{ENVIRONMENT}/{store.BUILT}", "runtimes/ours.json"} & filled.files()


def test_purge_removes_environments_and_caches_but_never_weights(filled):
    weights = {name for name in filled.files() if name.startswith("checkpoints/")}
    assert filled.purge() == {ENVIRONMENT: 4, CACHE: 4}
    assert filled.files() == weights | {"runtimes/adopted.json"}
    assert filled.purge() == {}


def test_dry_purge_only_counts(filled):
    before = filled.files()
    assert (filled.purge(dry_run=True), filled.files()) == ({ENVIRONMENT: 4, CACHE: 4}, before)


def test_purge_follows_no_link(filled, tmp_path):
    (theirs := tmp_path / "theirs").mkdir()
    (theirs / "thesis").touch()
    (filled.root / CACHE / "link").symlink_to(theirs)
    filled.purge()
    assert os.listdir(theirs) == ["thesis"]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99, "path": "/"}', '{"format": 1, "path": "/nonexistent"}'])
def test_record_that_is_damaged_or_stale_is_passed_over(filled, text):
    filled.put("runtimes/odd.json", text)
    assert set(store.records(str(Path(filled.root, "runtimes")))) == {"ours", "adopted"}


SITE = f"{ENVIRONMENT}/lib/python3.12/site-packages"


@pytest.fixture
def built(filled):
    """With the lists that micromamba and uv leave."""
    origin = f"file:///any/store/{ENVIRONMENT}.packages/files"
    filled.put(f"{ENVIRONMENT}/conda-meta/python.json", json.dumps({"url": f"{origin}/p", "files": ["lib/vllm.py"]}))
    filled.put(f"{SITE}/ray-1.dist-info/direct_url.json", json.dumps({"url": f"{origin}/ray.whl"}))
    filled.put(f"{SITE}/ray-1.dist-info/RECORD", "ray/x.py,sha256=,4\n../../../bin/ray,sha256=,4\n")
    for name in (f"{SITE}/ray/x.py", f"{SITE}/ray/__pycache__/x.cpython-312.pyc", f"{ENVIRONMENT}/bin/ray"):
        filled.put(name)
    filled.built = filled.put(f"{ENVIRONMENT}/{store.BUILT}", "").stat().st_mtime_ns
    return filled


@pytest.mark.parametrize("kind", ["filled", "built"])
def test_chmod_makes_no_strangers(request, kind):
    made = request.getfixturevalue(kind)
    for path in made.root.rglob("*"):
        path.chmod(path.stat().st_mode & ~0o022)
        while path.stat().st_ctime_ns <= made.built:
            path.chmod(path.stat().st_mode)
    assert made.strangers() == []
    made.purge()
    assert not (made.root / ENVIRONMENT).exists()


def test_a_restored_backup_is_still_ours(built, tmp_path):
    shutil.copytree(built.root.rename(tmp_path / "backup"), built.root, copy_function=shutil.copy)
    os.utime(built.root / ENVIRONMENT / store.BUILT, (1, 1))
    assert built.strangers() == []
    built.purge()
    assert not (built.root / ENVIRONMENT).exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="gives files to other owners")
def test_chown_makes_no_strangers(built):
    (built.root / CACHE).chmod(0o700)
    for path in built.root.rglob("*"):
        os.chown(path, 70, 70)
    assert built.strangers() == []


def test_others_files_survive_every_purge_though_the_clock_stepped_back(built):
    theirs = {f"{SITE}/ray/notes.py", f"{SITE}/own-1.dist-info/RECORD", f"{SITE}/own/x.py"}
    for name in theirs:
        os.utime(built.put(name, "own/x.py,,\n"), (1, 1))
    os.link(built.root / SITE / "ray/x.py", built.root / ENVIRONMENT / "linked.py")
    os.utime(built.root / ENVIRONMENT / store.BUILT, (2**32, 2**32))
    for _ in range(2):
        built.purge()
        left = {name for name in built.files() if name.startswith(ENVIRONMENT)}
        assert left == {*theirs, f"{ENVIRONMENT}/linked.py", f"{ENVIRONMENT}/.sublet-purged"}


def test_a_file_of_ours_that_someone_has_edited_is_theirs(built):
    os.utime(built.put(f"{SITE}/ray/x.py", "a day's work"), (2**32, 2**32))
    assert built.strangers() == [f"{SITE}/ray/x.py"]


def test_a_purge_that_is_cut_short_is_finished_by_the_next(built, monkeypatch):
    def once(path, remove=files.remove, **options):
        remove(path, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "remove", once)
        built.purge()
    built.purge()
    assert not (built.root / ENVIRONMENT).exists()


def test_a_cache_is_not_ours_by_its_number_alone(tmp_path):
    (theirs := tmp_path / CACHE / "thumbnails").mkdir(parents=True)
    store.purge(str(tmp_path))
    assert theirs.exists()


def test_an_environment_of_ours_that_has_been_adopted_is_not_purged(filled):
    record = {"format": store.FORMAT, "path": str(filled.root / ENVIRONMENT), "adopted": True}
    filled.put("runtimes/adopted.json", json.dumps(record))
    assert filled.purge() == {CACHE: 4}
