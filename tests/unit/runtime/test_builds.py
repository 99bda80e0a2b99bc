"""Wheels from files, URLs and other indexes, resolved by the real uv against an index on loopback."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from stand_ins import refused
from wheels import wheel

from sublet import paths, trial
from sublet.runtime import fetch, lock, resolve
from sublet_node.weights import hashing

NIGHTLY = "0.37.0.dev12+g1a2b.cu128"


@pytest.fixture
def indexes(web, tmp_path, monkeypatch):
    """Publishes a wheel on one of two indexes, which give no hashes. conda-forge has only an installer."""
    (tmp_path / "published").mkdir()
    installer = lock.Package(kind="installer", name="micromamba", version="1", file="m.bz2", size=0, sha256="0" * 64)
    record = SimpleNamespace(file_name="m.bz2", name=SimpleNamespace(normalized="micromamba"))
    monkeypatch.setattr(resolve, "_conda", lambda _, __, specs, **___: [record] * (specs == ["micromamba"]))
    monkeypatch.setattr(resolve, "_from_conda", lambda *_, **__: installer)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{web.url}/usual")

    def publish(index, *about, **more):
        file = wheel(tmp_path / "published", *about, **more)
        web.pages[f"/{file.name.replace('+', '%2B')}"] = file.read_bytes()
        link = f'<a href="/{file.name.replace("+", "%2B")}">{file.name}</a>'
        web.pages[f"/{index}/{about[0]}/"] = web.pages.get(f"/{index}/{about[0]}/", b"") + link.encode()
        return file

    return publish


@pytest.fixture
def runtime(tmp_path):
    def load(**keys):
        file = tmp_path / "mine.yml"
        file.write_text(yaml.safe_dump({"model": {"source": "org/tiny"}, "runtime": {"python": "3.12.3", **keys}}))
        return trial.load(file).runtime

    return load


def wheels(locked):
    return {each.name: (each.version, each.sha256) for each in locked.packages if each.kind == "wheel"}


def test_a_wheel_file_is_locked_by_its_hash_with_what_it_needs_and_wins_over_a_pin(indexes, runtime, tmp_path):
    needed = indexes("usual", "helper", "1.0")
    engine = wheel(tmp_path, "vllm", NIGHTLY, needs=["helper", "plugin<2"], tag="cp38-abi3-linux_x86_64")
    plugin = wheel(tmp_path, "plugin", "3.0")
    mine = runtime(vllm=f"./{engine.name}", packages=[f"plugin @ ./{plugin.name}"])
    locked = lock.obtain(mine, "x86_64")
    given = {"vllm": (NIGHTLY, engine), "helper": ("1.0", needed), "plugin": ("3.0", plugin)}
    assert wheels(locked) == {name: (version, hashing.sha256(str(file))) for name, (version, file) in given.items()}
    assert str(tmp_path) not in locked.model_dump_json()
    assert (mine.release, mine.engine.cuda_major(mine.release), mine.is_adoptable) == (NIGHTLY, 12, False)


def test_a_nightly_comes_from_its_index_whatever_as_of_says(indexes, runtime, web):
    indexes("usual", "vllm", "0.36.0")
    nightly = indexes("nightly", "vllm", NIGHTLY)
    locked = lock.obtain(runtime(vllm=NIGHTLY, indexes=[f"{web.url}/nightly"], as_of="2026-01-01"), "x86_64")
    assert wheels(locked) == {"vllm": (NIGHTLY, hashing.sha256(str(nightly)))}


def test_a_url_is_fetched_again_by_another_controller_and_must_not_have_changed(indexes, runtime, web, monkeypatch):
    monkeypatch.setattr(fetch, "ATTEMPTS", 1)
    page = f"/{indexes('elsewhere', 'vllm', NIGHTLY).name.replace('+', '%2B')}"
    mine = runtime(vllm=web.url + page)
    [package] = [each for each in lock.obtain(mine, "x86_64").packages if each.kind == "wheel"]
    locked = lock.Lock(wanted=mine.wanted(), machine="x86_64", packages=[package])
    monkeypatch.setattr(fetch, "_installer", lambda _: b"")
    fetch.cached(package).unlink()
    assert Path(fetch.bundle(locked, True, mine)[0]["path"]).read_bytes() == web.pages[page]
    fetch.cached(package).unlink()
    web.pages[page] += b"more"
    with refused("runtime-failed", "SHA-256"):
        fetch.bundle(locked, True, mine)


def test_a_rebuilt_wheel_is_locked_again_unless_the_trial_names_its_lock(indexes, runtime, tmp_path):
    file = wheel(tmp_path, "vllm", "0.36.0")
    cached, named = runtime(vllm=f"./{file.name}"), runtime(vllm=f"./{file.name}", lock="mine.json")
    lock.obtain(cached, "x86_64").write(named.lock)
    wheel(tmp_path, "vllm", "0.36.0", {"vllm/__init__.py": "mended = True"})
    assert wheels(lock.obtain(cached, "x86_64"))["vllm"][1] == hashing.sha256(str(file))
    with refused("bad-trial", "has changed since"):
        lock.obtain(named, "x86_64")


def test_the_shipped_runtime_needs_no_resolver(runtime, monkeypatch):
    monkeypatch.delattr(resolve, "resolve")
    assert lock.obtain(runtime(**lock.default().wanted), "x86_64") == lock.default()
    assert len(list(paths.cache("locks").iterdir())) == 1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"vllm": "./vllm.whl"}, "whole name"),
        ({"vllm": "./torch-2.0.0-py3-none-any.whl"}, "a wheel of torch"),
        ({"vllm": "https://me:secret@example.org/vllm-1.0.0-py3-none-any.whl"}, "password"),
        ({"vllm": "0.36.0", "packages": ["git+https://example.org/thing.git"]}, "pip wheel"),
        ({"vllm": "0.36.0", "packages": ["./a-1-py3-none-any.whl", "./a-2-py3-none-any.whl"]}, "two wheels"),
        ({"vllm": "0.36.0", "indexes": ["--no-index"]}, "not a URL"),
        ({"vllm": "./vllm-1.0.0-py3-none-any.whl"}, "There is no wheel"),
    ],
)
def test_a_bad_build_is_refused_by_name(runtime, keys, cause):
    with refused("bad-trial", cause):
        lock.obtain(runtime(**keys), "x86_64")
