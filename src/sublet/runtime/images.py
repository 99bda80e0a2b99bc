"""A locked image: the names by which nodes know it, and the folder from which they load it."""

import json
from typing import Any

from sublet import paths
from sublet.runtime import fetch, registry
from sublet.runtime.lock import Lock, Package
from sublet.trial import Runtime, image_name
from sublet_node import files
from sublet_node.weights.manifests import Manifest

# An allowance for how much a compressed layer grows as it is unpacked.
EXPANSION = 3


def resolve(runtime: Runtime, machine: str) -> Lock:
    digest, blobs = registry.resolve(str(runtime.image), machine)
    packages = [
        Package(
            kind="blob",
            name="layer" if number else "configuration",
            version=each.media_type,
            file=each.digest.removeprefix("sha256:"),
            size=each.size,
            sha256=each.digest.removeprefix("sha256:"),
        )
        for number, each in enumerate(blobs)
    ]
    return Lock(wanted=runtime.wanted(), machine=machine, digest=digest, packages=packages)


def described(lock: Lock) -> dict[str, Any]:
    """As sublet_node.machine.images takes it."""
    own = lock.packages[0].sha256[:12]
    return {
        "reference": image_name.parse(lock.wanted["image"]).at(str(lock.digest)),
        "config": f"sha256:{lock.packages[0].sha256}",
        "tag": f"localhost/sublet-runtime:{own}",
        "folder": f"image-{own}",
        "layers": f"layers-{own}",
        "size": sum(each.size for each in lock.packages),
        "unpacked": sum(each.size * (1 if each.version.endswith("tar") else EXPANSION) for each in lock.packages),
    }


def bundle(lock: Lock) -> Manifest:
    """Fetched if need be, and laid out as `docker save` would. It travels to the nodes as a checkpoint does."""
    names, blobs = described(lock), {each.file: each for each in lock.packages}
    with registry.client(image_name.parse(lock.wanted["image"])) as client:
        fetch.download_all(client, {file: f"blobs/sha256:{file}" for file in blobs}, list(blobs.values()))
    folder = paths.cache("images", names["layers"]).resolve()
    for file, blob in blobs.items():
        (folder / file).unlink(missing_ok=True)
        (folder / file).symlink_to(fetch.cached(blob))
    config, *layers = (each.file for each in lock.packages)
    index = json.dumps([{"Config": config, "RepoTags": [names["tag"]], "Layers": layers}]).encode()
    files.replace(str(folder / "manifest.json"), index, 0o644)
    listed = [{"name": file, "size": each.size, "sha256": each.sha256} for file, each in blobs.items()]
    listed.append({"name": "manifest.json", "size": len(index), "sha256": files.sha256(index)})
    return {
        "format": 1,
        "source": str(folder),
        "revision": lock.digest,
        "commit": None,
        "folder": names["layers"],
        "size": sum(each["size"] for each in listed),
        "files": listed,
    }
