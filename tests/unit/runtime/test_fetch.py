import io
import tarfile
from pathlib import Path

import pytest
from stand_ins import refused

from sublet import paths
from sublet.runtime import fetch, resolve
from sublet.runtime.lock import Lock, Package
from sublet_node import files
from sublet_node.weights import hashing


def installer():
    packed, member = io.BytesIO(), tarfile.TarInfo("bin/micromamba")
    member.size = 7
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        archive.addfile(member, io.BytesIO(b"program"))
    return packed.getvalue()


@pytest.fixture
def locked(web, monkeypatch):
    packages = []
    for kind, file, content in [
        ("installer", "micromamba.tar.bz2", installer()),
        ("conda", "python.conda", b"python"),
        ("wheel", "ray.whl", b"ray"),
        ("wheel", "vllm.whl", b"vllm"),
    ]:
        web.pages[f"/{file}"] = content
        described = {"file": file, "size": len(content), "sha256": files.sha256(content)}
        packages.append(Package(kind=kind, name=file, version="1", gpu_only=file == "vllm.whl", **described))
    monkeypatch.setattr(
        resolve, "urls", lambda _, missing, __: {each.file: f"{web.url}/{each.file}" for each in missing}
    )
    monkeypatch.setattr(fetch, "ATTEMPTS", 1)
    return Lock(wanted={}, machine="x86_64", packages=packages)


def test_bundle_holds_what_a_node_installs(locked):
    bundle = fetch.bundle(locked, gpu=False)
    assert {each["name"]: Path(each["path"]).read_bytes() for each in bundle} == {
        "python.conda": b"python",
        "ray.whl": b"ray",
        "conda.txt": b"python.conda\n",
        "micromamba": b"program",
    }
    assert all(hashing.sha256(each["path"]) == each["sha256"] for each in bundle)


def test_only_what_is_not_cached_is_fetched(locked, web):
    fetch.bundle(locked, gpu=False)
    web.requests.clear()
    fetch.bundle(locked, gpu=True)
    assert [request.path for request in web.requests] == ["/vllm.whl"]


@pytest.mark.parametrize(("page", "cause"), [(b"yar", "SHA-256"), (404, "404")])
def test_bad_download_is_refused_and_not_kept(locked, web, page, cause):
    web.pages["/ray.whl"] = page
    with refused("runtime-failed", "ray.whl", cause):
        fetch.bundle(locked, gpu=False)
    assert not list(paths.cache().rglob("ray.whl"))
