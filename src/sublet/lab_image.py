"""The image of the sample lab-image, and its way into the lab's registry."""

import gzip
import hashlib
import json
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from sublet import lab, paths, trial
from sublet.runtime import images, lock, registry
from sublet.trial import image_name
from sublet_node.findings import refusal
from sublet_node.weights import hashing

_OCI = "application/vnd.oci.image"
# As vLLM's own images do, it asks for every GPU and starts the server.
_SETTINGS = {
    "Env": ["PATH=/opt/vllm/bin:/usr/local/bin:/usr/bin:/bin", "NVIDIA_VISIBLE_DEVICES=all", "LAB_IMAGE=1"],
    "Entrypoint": ["vllm", "serve"],
}


def build(say: Callable[[str], None]) -> str:
    """Boots the lab if it is down, and locks the sample to the image. Gives the image's name with its digest."""
    runtime = trial.load(paths.home() / "trials" / "lab-image.yml").runtime
    name = image_name.parse(str(runtime.image))
    lab.up(say)
    with registry.client(name) as client, tempfile.TemporaryDirectory(dir=paths.cache("lab")) as scratch:
        lab.start_registry(say, int(name.registry.partition(":")[2]))  # A second one finds the port taken, and ends.
        say("Packing the image")
        lab.pack_layers(say, Path(scratch))
        try:
            _await(client)
            _push(client, name.tag, sorted(Path(scratch).iterdir()))
        except httpx.HTTPError as error:
            message = f"The lab's registry did not take the image: {error}"
            raise refusal(
                "lab-unavailable", message, f"Free {name.registry}, or read {lab.state()}/registry.log."
            ) from error
    locked = images.resolve(runtime, "x86_64")
    locked.write(lock.location(runtime, "x86_64"))
    return name.at(str(locked.digest))


def _await(client: httpx.Client) -> None:
    for _ in range(50):
        with suppress(httpx.ConnectError):
            client.get("tags/list")
            return
        time.sleep(0.2)


def _push(client: httpx.Client, tag: str, layers: list[Path]) -> None:
    listed = [_upload(client, each, f"layer.v1.tar{'+gzip' * (each.suffix == '.gz')}") for each in layers]
    unpacked = [
        f"sha256:{hashlib.sha256(gzip.decompress(file.read_bytes())).hexdigest()}"
        if file.suffix == ".gz"
        else each["digest"]
        for file, each in zip(layers, listed, strict=True)
    ]
    config = layers[0].with_name("config.json")
    about = {
        "architecture": "amd64",
        "os": "linux",
        "config": _SETTINGS,
        "rootfs": {"type": "layers", "diff_ids": unpacked},
    }
    config.write_text(json.dumps(about))
    kind = f"{_OCI}.manifest.v1+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": kind,
        "config": _upload(client, config, "config.v1+json"),
        "layers": listed,
    }
    client.put(f"manifests/{tag}", json=manifest, headers={"Content-Type": kind}).raise_for_status()


def _upload(client: httpx.Client, file: Path, kind: str) -> dict[str, Any]:
    digest = f"sha256:{hashing.sha256(str(file))}"
    if client.head(f"blobs/{digest}").status_code != 200:
        place = httpx.URL(client.post("blobs/uploads/").raise_for_status().headers["Location"])
        with file.open("rb") as stream:
            blocks = iter(lambda: stream.read(1 << 20), b"")
            client.put(place.copy_add_param("digest", digest), content=blocks).raise_for_status()
    return {"mediaType": f"{_OCI}.{kind}", "digest": digest, "size": file.stat().st_size}
