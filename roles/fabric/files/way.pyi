"""How the checks reach their workers. with_ray.py or without_ray.py provides these."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

def run(main: Callable[[], None], kind: type) -> None:
    """Runs the checks, whose workers are of this class, and prints the report."""

def connect() -> None:
    """Before any worker is asked for."""

def mark() -> Path:
    """Where a rehearsal that has passed is noted."""

def worker_on(node: str, kind: type, *arguments: Any) -> Any:
    """`worker.method.remote(...)` asks it, and gives something for `gather` to wait for."""

def workers_on_gpus(kind: type) -> AbstractContextManager[list[tuple[str, Any]]]:
    """One for each GPU, with its node if that is known yet."""

def ask_variables(node: str, names: list[str]) -> Any:
    """For `gather`: the values that a worker there has."""

def gather(stage: str, what: str, asked: list[tuple[str, Any]], seconds: int = 0) -> list[Any]:
    """The answers of these nodes, in order. The first failure ends the wait: its peers would only time out."""

def try_placement() -> list[str]:
    """The node of each GPU. Only Ray has this."""

def parcel(size: int) -> Any:
    """That many bytes on the head, for one worker to `receive`."""

def receive(sent: Any) -> None:
    """In a worker: returns once the parcel has arrived."""

def whereabouts() -> tuple[str, str]:
    """In a GPU's worker: its node's address, and that GPU."""
