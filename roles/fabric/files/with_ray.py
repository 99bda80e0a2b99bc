"""The way to reach workers with Ray: they are its actors, inside its units. way.pyi says what each function is for."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cluster import Failed, fail, head, members, name_of, report, request

PLACEMENT_SECONDS = 10


def run(main: Callable[[], None], kind: type) -> None:
    with suppress(Failed):
        main()
    print(json.dumps(report))


def connect() -> None:
    import ray

    ray.init(logging_level="ERROR", log_to_driver=False)


def mark() -> Path:
    """Ray's unit empties this folder as it starts, so a new cluster is rehearsed anew."""
    return Path(os.environ["RAY_TMPDIR"], "ray/rehearsed")


def gather(stage: str, what: str, asked: list[tuple[str, Any]], seconds: int = 0) -> list[Any]:
    import ray

    seconds = seconds or request["deadline"]
    waiting, deadline = {answer: node for node, answer in asked}, time.monotonic() + seconds
    while waiting:
        ready, _ = ray.wait(list(waiting), timeout=max(0, deadline - time.monotonic()))
        if not ready:
            for node in dict.fromkeys(waiting.values()):
                fail(stage, node, f"{what} did not finish within {seconds} s")
            raise Failed
        node = waiting.pop(ready[0])
        try:
            ray.get(ready[0])
        except ray.exceptions.RayError as error:
            said = " ".join(str(getattr(error, "cause", error)).split())[:500]
            fail("memory" if isinstance(error, ray.exceptions.OutOfMemoryError) else stage, node, f"{what}: {said}")
            raise Failed from error
    return list(ray.get([answer for _, answer in asked]))


@contextmanager
def _placement() -> Iterator[Any]:
    """As vLLM asks for it: packed, with the first GPU on the head."""
    import ray

    address = members[head]["address"]
    bundles: list[dict[str, float]] = [{"GPU": 1} for _ in range(request["gpus"])]
    bundles[0][f"node:{address}"] = 0.001
    group = ray.util.placement_group(bundles, strategy="PACK")
    try:
        if not group.wait(PLACEMENT_SECONDS):
            free = ray.available_resources().get("GPU", 0)
            message = f"{len(bundles)} GPUs, the first on {address}, were not placed in {PLACEMENT_SECONDS} s"
            fail("placement", "", f"{message}; Ray has {free:g} free")
            raise Failed
        yield group
    finally:
        ray.util.remove_placement_group(group)


def try_placement() -> list[str]:
    import ray

    with _placement() as group:
        addresses = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
        placed = ray.util.placement_group_table(group)["bundles_to_node_id"]
        return [name_of(addresses[placed[bundle]]) for bundle in sorted(placed)]


def _on(node: str) -> dict[str, Any]:
    return {"num_cpus": 0, "resources": {f"node:{members[node]['address']}": 0.001}}


def ask_variables(node: str, names: list[str]) -> Any:
    import ray

    read = ray.remote(lambda names: {name: os.environ.get(name) for name in names})
    # Ray would retry for ever a task that its memory monitor kills.
    return read.options(max_retries=0, **_on(node)).remote(names)


def worker_on(node: str, kind: type, *arguments: Any) -> Any:
    import ray

    return ray.remote(kind).options(**_on(node)).remote(*arguments)


@contextmanager
def workers_on_gpus(kind: type) -> Iterator[list[tuple[str, Any]]]:
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy as In

    with _placement() as group:
        yield [
            ("", ray.remote(kind).options(num_cpus=0, num_gpus=1, scheduling_strategy=In(group, bundle)).remote())
            for bundle in range(request["gpus"])
        ]


def whereabouts() -> tuple[str, str]:
    import ray

    return str(ray.util.get_node_ip_address()), str(ray.get_runtime_context().get_accelerator_ids()["GPU"][0])


def parcel(size: int) -> Any:
    """In a list, or Ray would fetch it before the worker's clock had started."""
    import ray

    return [ray.put(bytes(size))]


def receive(sent: Any) -> None:
    import ray

    ray.wait(sent, fetch_local=True)
