from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.sublet_node.machine import images
from ansible.module_utils.sublet_node.module import Json, serve

DOCUMENTATION = """
module: sublet_image
short_description: Looks for a trial's image in the node's Docker or Podman, and loads it if its layers have arrived
description: Gives `image`, whose `id` is null while the engine lacks it.
options:
  locked: {type: dict, required: true, description: "Its names, sizes and folders, from the lock."}
  store: {type: str, required: true, description: The node's sublet_store.}
  reserve: {type: int, required: true, description: The bytes that must stay free.}
  engine: {type: str, description: The node's sublet_container_engine.}
  load: {type: bool, default: false, description: Whether its layers are in the store.}
  waive: {type: list, elements: str, default: [], description: Ids of findings that should not fail the task.}
"""


def job(
    dry_run: bool,
    locked: Json,
    store: str,
    reserve: int,
    engine: str | None = None,
    load: bool = False,
    waive: list[str] = [],
) -> Json:
    image, folder = images.find(locked, engine, reserve, waive), f"{store}/images/{locked['folder']}"
    is_due = load and not image["id"]
    if (is_due or image["id"]) and not dry_run:
        images.note(folder, image["engine"], locked, is_ours=is_due)
    if is_due and not dry_run:
        image["id"] = images.load(image["engine"], f"{store}/images/{locked['layers']}", locked["tag"])
    return {"changed": is_due, "image": image, "path": folder}


if __name__ == "__main__":
    serve(AnsibleModule, job)
