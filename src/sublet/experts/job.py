"""What to trace. Plain values, because a job also travels to a node."""

from collections.abc import Sequence
from typing import NamedTuple

DEVICES = ("cpu", "cuda")
DTYPES = ("float32", "bfloat16", "float16")
# Routing follows the subject and the language, so one kind of prompt would flatter a cache.
PROMPTS = (
    "Explain why the sea is salty and most lakes are not.",
    "Write a Python function that merges overlapping intervals, with a docstring.",
    "A train covers 210 km in 1 hour 45 minutes. Work out its mean speed step by step.",
    "Écris un court récit sur un gardien de phare qui reçoit une lettre.",
)


class Job(NamedTuple):
    prompts: Sequence[str] = PROMPTS
    max_tokens: int = 64
    resident: float = 0.25  # the budget as a share of the experts, unless it is given in MiB
    budget_mib: float | None = None
    prefetch: bool = False
    device: str | None = None
    dtype: str | None = None
