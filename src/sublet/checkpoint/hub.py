"""A checkpoint on the hub. Its client is slow to import, so each function does that."""

import fnmatch
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from sublet_node.findings import refusal
from sublet_node.weights import hashing, manifests, sources, structure

if TYPE_CHECKING:
    from huggingface_hub import RepoFile

# Left on the hub when the same weights are there as safetensors.
OTHER_FORMATS = "*.bin *.pt *.pth *.gguf *.h5 *.msgpack *.ot *.onnx* onnx/* original/*".split()  # noqa: SIM905
# Enough for most headers in one request.
RANGE_BYTES = 256 << 10
BLOCK = 1 << 20
BACKOFF: dict[str, Any] = {"max_retries": 8, "max_wait_time": 60}


def tree(source: str, revision: str) -> tuple[str, list["RepoFile"]]:
    """The commit that a revision names, and its files."""
    from huggingface_hub import HfApi, RepoFile, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    def at(commit: str | None) -> tuple[str, list[RepoFile]]:
        entries = HfApi().list_repo_tree(source, revision=str(commit), recursive=True)
        return str(commit), [each for each in entries if isinstance(each, RepoFile)]

    with _errors(source):
        named = HfApi().model_info(source, revision=revision).sha
        try:
            return at(named)
        except HfHubHTTPError as error:
            if error.response.status_code != 404:
                raise
        # A mirror may name a commit of its own, which it cannot list. Its answer for a file has the publisher's.
        return at(get_hf_file_metadata(hf_hub_url(source, "config.json", revision=revision)).commit_hash)


def listing(
    source: str, revision: str, is_wanted: Callable[[str], bool]
) -> tuple[str, list[dict[str, Any]], list[structure.Damage]]:
    """The commit, its files with their hashes, and what is wrong with them. Downloads no weights."""
    commit, everything = tree(source, revision)
    published = [each for each in everything if not each.path.startswith(".") and is_wanted(each.path)]
    if any(each.path.endswith(".safetensors") for each in published):
        published = [e for e in published if not any(fnmatch.fnmatch(e.path, other) for other in OTHER_FORMATS)]
    manifests.confine([each.path for each in published])
    listed, small = [], {}
    for each in sorted(published, key=lambda each: each.path):
        if each.lfs:
            sha256 = each.lfs.sha256
        else:
            # The hub gives only a git hash for a small file, so it is fetched and compared here.
            copy = small[each.path] = download(source, commit, each.path)
            if hashing.git_blob(str(copy)) != each.blob_id:
                message = f"{each.path} is not what the hub published"
                raise refusal("checksum-mismatch", message, f"Delete {copy.resolve()} and run this step again.")
            sha256 = hashing.sha256(str(copy))
        listed.append({"name": each.path, "size": each.size, "sha256": sha256})
    sizes = {each.path: each.size for each in published}

    def opener(name: str) -> IO[bytes]:
        if name in small:
            return small[name].open("rb")
        return io.BufferedReader(_Ranges(source, commit, name, sizes[name]), RANGE_BYTES)

    return commit, listed, structure.of_checkpoint(sizes, opener)


def download(source: str, commit: str, name: str) -> Path:
    """Into the hub's usual cache, if it is not there yet."""
    from huggingface_hub import hf_hub_download

    with _errors(source):
        return Path(hf_hub_download(source, name, revision=commit))


def cached(source: str, commit: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(source, name, revision=commit)
    return Path(found) if isinstance(found, str) else None


class _Ranges(io.RawIOBase):
    """A file on the hub, read by range requests."""

    def __init__(self, source: str, commit: str, name: str, size: int) -> None:
        self.source, self.commit, self.path, self.size = source, commit, name, size
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readall(self) -> bytes:
        return self._next(self.size)

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _next(self, count: int) -> bytes:
        end = min(self.position + count, self.size)
        content = b"".join(stream(self.source, self.commit, self.path, self.position, end))
        self.position += len(content)
        return content


def stream(source: str, commit: str, name: str, first: int, end: int) -> Iterator[bytes]:
    """Those bytes of a file, in spans. A connection that breaks is opened again, as long as each brings something."""
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils._headers import build_hf_headers
    from huggingface_hub.utils._http import hf_raise_for_status, http_stream_backoff

    url = hf_hub_url(source, name, revision=commit)
    while (start := first) < end:
        last = min(end, first + sources.SPAN_BYTES) - 1
        headers = {**build_hf_headers(), "Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
        with _errors(source), http_stream_backoff("GET", url, headers=headers, timeout=60, **BACKOFF) as response:
            hf_raise_for_status(response)
            # A mirror that ignores ranges sends the whole file.
            position = first if response.status_code == 206 else 0
            with suppress(Exception):  # Which kind depends on the client's HTTP library.
                for block in response.iter_bytes(min(end - first, BLOCK)):
                    wanted = block[max(first - position, 0) : end - position]
                    position, first = position + len(block), first + len(wanted)
                    yield wanted
                    if first == end:
                        return
            if first == start:
                raise OSError(f"{name} ended after {first:,} bytes")


@contextmanager
def _errors(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
        said = " ".join(str(error).split())[:400]
        fix = "Check model.source and model.revision. For a gated model, run hf auth login on the controller."
        raise refusal("checkpoint-source", f"The hub did not give {source}: {said}", fix) from error
