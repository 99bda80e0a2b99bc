"""A checkpoint's manifest: its files, their sizes and their hashes."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sublet import paths
from sublet.trial import Model
from sublet_node import files
from sublet_node.findings import refusal

Manifest = dict[str, Any]

WEIGHTS = (".safetensors", ".bin", ".pt", ".gguf")
# Left on the hub when the same weights are there as safetensors.
OTHER_FORMATS = (
    "*.bin",
    "*.pt",
    "*.pth",
    "*.gguf",
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.onnx*",
    "onnx/*",
    "original/*",
)


def key(model: Model) -> str:
    """Names the record by which a node's store says where this model is."""
    return files.fingerprint([model.source, model.revision])


def manifest(model: Model, known: Manifest | None, say: Callable[[str], None]) -> Manifest:
    """A hub revision is resolved once: after that, the record on a node (`known`) is the manifest."""
    if known and not model.is_folder:
        return {name: value for name, value in known.items() if name != "path"}
    commit, listed = (None, _folder_files(Path(model.source), say)) if model.is_folder else _hub_files(model)
    names = [file["name"] for file in listed]
    if not {"config.json", "params.json"} & set(names) or not any(name.endswith(WEIGHTS) for name in names):
        message = f"{model.source} is not a checkpoint: it needs a config.json and weights"
        raise refusal("checkpoint-source", message, "Correct model.source in the trial.")
    label = re.sub(r"[^\w.-]+", "-", Path(model.source).name, flags=re.ASCII)[:80]
    return {
        "format": 1,
        "source": model.source,
        "revision": model.revision,
        "commit": commit,
        "folder": f"{label}-{files.fingerprint(listed)}",
        "size": sum(file["size"] for file in listed),
        "files": listed,
    }


def local_copy(origin: Manifest, name: str) -> Path:
    """Downloads into the hub's usual cache if need be."""
    if origin["commit"] is None:
        return Path(origin["source"], name)
    from huggingface_hub import hf_hub_download  # slow to import

    with _hub_errors(origin["source"]):
        return Path(hf_hub_download(origin["source"], name, revision=origin["commit"]))


def _folder_files(folder: Path, say: Callable[[str], None]) -> list[dict[str, Any]]:
    """Follows links, as a hub cache's snapshot needs. A file is hashed again only if it has changed."""
    fix = "Correct model.source; a relative folder is taken from the trial file's."
    if not folder.is_dir():
        raise refusal("checkpoint-source", f"There is no folder {folder} on the controller", fix)
    memo = str(paths.cache("hashes") / f"{files.fingerprint(str(folder))}.json")
    hashes: dict[str, Any] = {}
    with suppress(ValueError):
        hashes = files.read_json(memo) or {}
    listed = []

    def unreadable(error: OSError) -> None:
        raise refusal("checkpoint-source", f"{error.filename} cannot be read: {error.strerror}", fix)

    for parent, folders, names in os.walk(folder, followlinks=True, onerror=unreadable):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            name = path.relative_to(folder).as_posix()
            try:
                stamp = files.stamp(str(path))
                if not path.is_file():
                    raise OSError(0, "it is not a regular file", str(path))
                if hashes.get(name, [None])[1:] != stamp:
                    say(f"hashing {name}")
                    hashes[name] = [files.sha256_of_file(str(path)), *stamp]
            except OSError as error:
                unreadable(error)
            listed.append({"name": name, "size": stamp[0], "sha256": hashes[name][0]})
    files.write_json(memo, hashes, 0o600)
    return sorted(listed, key=lambda file: str(file["name"]))


def _hub_files(model: Model) -> tuple[str, list[dict[str, Any]]]:
    from huggingface_hub import HfApi, RepoFile  # slow to import

    with _hub_errors(model.source):
        commit = str(HfApi().model_info(model.source, revision=model.revision).sha)
        tree = HfApi().list_repo_tree(model.source, revision=commit, recursive=True)
        published = [each for each in tree if isinstance(each, RepoFile) and not each.path.startswith(".")]
    if any(each.path.endswith(".safetensors") for each in published):
        published = [e for e in published if not any(fnmatch.fnmatch(e.path, other) for other in OTHER_FORMATS)]
    listed = []
    for each in sorted(published, key=lambda each: each.path):
        if each.lfs:
            sha256 = each.lfs.sha256
        else:
            # The hub gives only a git hash for a small file, so it is fetched and compared here.
            copy = local_copy({"source": model.source, "commit": commit}, each.path)
            content = copy.read_bytes()
            if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != each.blob_id:
                message = f"{each.path} is not what the hub published"
                raise refusal("checksum-mismatch", message, f"Delete {copy.resolve()} and run this step again.")
            sha256 = files.sha256(content)
        listed.append({"name": each.path, "size": each.size, "sha256": sha256})
    return commit, listed


@contextmanager
def _hub_errors(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises its own errors, and those of its HTTP library.
        said = " ".join(str(error).split())[:400]
        fix = "Check model.source and model.revision. For a gated model, run hf auth login on the controller."
        raise refusal("checkpoint-source", f"The hub did not give {source}: {said}", fix) from error
