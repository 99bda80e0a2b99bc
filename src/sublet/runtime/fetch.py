"""Downloads locked packages into the controller's cache."""

import hashlib
import ssl
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

from sublet import paths
from sublet.runtime.lock import Lock, Package
from sublet_node import files
from sublet_node.findings import refusal

ATTEMPTS = 4


def bundle(lock: Lock, gpu: bool) -> list[dict[str, Any]]:
    """The files from which the role's build-env.sh makes an environment, fetched if need be."""
    packages = lock.for_node(gpu)
    if missing := [package for package in packages if not _cached(package).exists()]:
        from sublet.runtime import resolve  # slow to import, and rarely needed

        urls = resolve.urls(lock, missing)
        client = httpx.Client(follow_redirects=True, timeout=180, verify=ssl.create_default_context())
        with client, ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda package: _download(client, urls.get(package.file), package), missing))
    conda = "".join(f"{each.file}\n" for each in packages if each.kind in ("conda", "noarch"))
    made = {"conda.txt": conda.encode(), "micromamba": _installer(lock)}
    return [
        *(_entry(_cached(each), each.sha256) for each in packages if each.kind != "installer"),
        *(_keep(name, content) for name, content in made.items()),
    ]


def _entry(path: Path, sha256: str) -> dict[str, Any]:
    return {"name": path.name, "path": str(path), "size": path.stat().st_size, "sha256": sha256}


def _cached(package: Package) -> Path:
    return paths.cache("packages", package.sha256[:16]) / package.file


def _keep(name: str, content: bytes) -> dict[str, Any]:
    sha256 = hashlib.sha256(content).hexdigest()
    path = paths.cache("packages", sha256[:16]).resolve() / name
    if not path.exists():
        files.replace(str(path), content, 0o644)
    return _entry(path, sha256)


def _installer(lock: Lock) -> bytes:
    """Unpacked here, because a node may have no bzip2."""
    [package] = [each for each in lock.packages if each.kind == "installer"]
    with tarfile.open(_cached(package)) as archive:
        program = archive.extractfile("bin/micromamba")
        assert program is not None
        return program.read()


def _download(client: httpx.Client, url: str | None, package: Package) -> None:
    problem = "the index no longer lists it"
    for attempt in range(ATTEMPTS if url else 0):
        time.sleep(2**attempt - 1)
        with tempfile.TemporaryDirectory(dir=_cached(package).parent) as scratch:
            partial, digest = Path(scratch, package.file), hashlib.sha256()
            try:
                with client.stream("GET", str(url)) as response, partial.open("wb") as stream:
                    for block in response.raise_for_status().iter_bytes():
                        digest.update(block)
                        stream.write(block)
            except (httpx.HTTPError, OSError) as error:
                problem = str(error)
                continue
            if digest.hexdigest() == package.sha256:
                partial.rename(_cached(package))
                return
            problem = "its SHA-256 is not the lock's"
    raise refusal(
        "runtime-failed",
        f"{package.file} cannot be fetched: {problem}",
        "Check the controller's network and disk, then run invoke trial.runtime again.",
    )
