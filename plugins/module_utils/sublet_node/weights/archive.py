"""Whether a copy in the archive would be on the disk that the user meant, and apart from the store."""

from __future__ import annotations

import os

from ..findings import refusal
from ..machine import mounts
from .manifests import Manifest


def require_usable(root: str, manifest: Manifest, store: str | None) -> None:
    # The final dot makes an automount mount its disk.
    is_folder = os.path.isdir(f"{root}/.")
    if absent := mounts.missing(root):
        message = f"The archive {root} belongs on {absent[0]}, according to {absent[1]}, and nothing is mounted there"
        raise refusal("archive-unusable", message, "Mount it, then run invoke checkpoint.archive.")
    if not is_folder:
        fix = "Mount or make that folder. sublet does not, lest it fill the disk under a missing mount."
        raise refusal("archive-unusable", f"The archive {root} is not a folder", fix)
    inner = {os.path.dirname(f"{root}/{manifest['folder']}/{file['name']}") for file in manifest["files"]}
    for folder in (root, *sorted(inner)):
        if (mount := mounts.holding(os.path.realpath(folder))).kind in mounts.IN_MEMORY:
            message = f"The archive's folder {folder} is in memory ({mount.kind} at {mount.point})"
            raise refusal("archive-unusable", message, "Set sublet_archive to a folder on a disk.")
        if store and mounts.is_within(folder, store):
            message = f"The archive's folder {folder} is inside the store {store}, under another name"
            raise refusal("archive-unusable", message, "Keep sublet_archive apart from every node's store.")
