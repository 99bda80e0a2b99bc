"""Starts a Ray worker on each node, and prints where its fabric settings are not the wanted ones."""

import json
import os
import sys
from typing import Optional

import ray

members = json.loads(sys.argv[1])


def read(names: list[str]) -> dict[str, Optional[str]]:
    return {name: os.environ.get(name) for name in names}


ray.init(logging_level="ERROR", log_to_driver=False)
asked = {
    name: ray.remote(read)
    # Ray would retry for ever a task that its memory monitor kills.
    .options(num_cpus=0, max_retries=0, resources={f"node:{member['address']}": 0.001})
    .remote(list(member["fabric"]))
    for name, member in members.items()
}
seen, differences, killed = {}, {}, {}
for name, answer in asked.items():
    try:
        seen[name] = ray.get(answer, timeout=60)
    except ray.exceptions.OutOfMemoryError as error:
        killed[name] = " ".join(str(error).split())[:400]
        continue
    except ray.exceptions.RayError as error:
        differences[name] = f"No worker answered from {members[name]['address']}: {error}"
        continue
    if seen[name] != members[name]["fabric"]:
        differences[name] = f"A worker has {seen[name]} and not {members[name]['fabric']}"
print(json.dumps({"seen": seen, "differences": differences, "killed": killed}))
