"""Downloads locked packages into the controller's cache."""

import hashlib
import ssl
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

from sublet import paths
from sublet.runtime.lock import Lock, Package
from sublet.trial import Runtime
from sublet_node import files, reading
from sublet_node.findings import refusal

ATTEMPTS = 4


def bundle(lock: Lock, gpu: bool, runtime: Runtime | None = None) -> list[dict[str, Any]]:
    """The files from which the role's build-env.sh makes an environment, fetched if need be.

    A lock does not say where its wheel files are; `runtime` does.
    """
    packages = lock.for_node(gpu)
    if missing := [package for package in packages if not cached(package).exists()]:
        from sublet.runtime import resolve  # slow to import, and rarely needed

        with _client() as client:
            download_all(client, resolve.urls(lock, missing, runtime), missing)
    conda = "".join(f"{each.file}\n" for each in packages if each.kind in ("conda", "noarch"))
    made = {"conda.txt": conda.encode(), "micromamba": _installer(lock)}
    return [
        *(_entry(cached(each), each.sha256) for each in packages if each.kind != "installer"),
        *(_keep(name, content) for name, content in made.items()),
    ]


def _entry(path: Path, sha256: str) -> dict[str, Any]:
    return {"name": path.name, "path": str(path), "size": path.stat().st_size, "sha256": sha256}


def cached(package: Package) -> Path:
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
    with tarfile.open(cached(package)) as archive:
        program = archive.extractfile("bin/micromamba")
        assert program is not None
        return program.read()


def _client() -> httpx.Client:
    return httpx.Client(follow_redirects=True, timeout=180, verify=ssl.create_default_context())


def download_all(client: httpx.Client, urls: Mapping[str, str], packages: Sequence[Package]) -> None:
    """Those that the cache lacks. `urls` goes by file name."""
    due = [each for each in packages if not cached(each).exists()]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda each: _download(client, urls.get(each.file), each.file, each.sha256), due))


def take_in(location: str, file: str, sha256: str | None = None) -> Path:
    """Brings a wheel into the cache from a path or a URL, when no index vouches for its hash."""
    with _client() as client:
        return _download(client, location, file, sha256)


def _blocks(client: httpx.Client, location: str) -> Iterator[bytes]:
    if location.startswith("/"):
        with reading.opened(location) as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")
    else:
        with client.stream("GET", location) as response:
            yield from response.raise_for_status().iter_bytes()


def _download(client: httpx.Client, location: str | None, file: str, sha256: str | None) -> Path:
    problem = "the index no longer lists it"
    for attempt in range(0 if not location else 1 if location.startswith("/") else ATTEMPTS):
        time.sleep(2**attempt - 1)
        with tempfile.TemporaryDirectory(dir=paths.cache("packages")) as scratch:
            partial, digest = Path(scratch, file), hashlib.sha256()
            try:
                with partial.open("wb") as stream:
                    for block in _blocks(client, str(location)):
                        digest.update(block)
                        stream.write(block)
            except (httpx.HTTPError, OSError) as error:
                problem = str(error).partition("\n")[0]
                continue
            if sha256 in (None, digest.hexdigest()):
                return partial.rename(paths.cache("packages", digest.hexdigest()[:16]) / file)
            problem = "its SHA-256 is not the lock's"
    raise refusal(
        "runtime-failed",
        f"{file} cannot be fetched: {problem}",
        "Check the controller's network and disk, then run invoke trial.runtime again.",
    )
