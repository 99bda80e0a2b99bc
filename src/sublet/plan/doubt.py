"""How far a stage's need may be from the plan's figure, either way."""

from sublet.plan import architectures
from sublet.plan.model import Model
from sublet.plan.settings import GIB, Lesson, Settings

# docs/figures.md has the errors that were seen.
_OF_WORKING, _LEAST = 0.25, GIB // 2
_OF_REPACKED_WEIGHTS = 0.03
_OF_KNOWN_CACHE, _OF_UNKNOWN_CACHE = 0.05, 0.3
_BETWEEN_STARTS = GIB // 4
_DRAFT_MODEL = 2 * GIB  # whose headers are not read


def of(model: Model, settings: Settings, weights: int, working: int, cache: int) -> int:
    """`weights` are those that stay on the GPU."""
    of_cache = _OF_KNOWN_CACHE if architectures.layout(model.config.model_type) else _OF_UNKNOWN_CACHE
    return int(
        max(_LEAST, working * _OF_WORKING)
        + weights * _OF_REPACKED_WEIGHTS * bool(repacking(model, settings))
        + cache * of_cache * (not settings.cache_bytes)
        + _DRAFT_MODEL * settings.has_draft_model
    )


def once_measured(cache: int, lesson: Lesson) -> int:
    return int(_BETWEEN_STARTS + cache * _OF_KNOWN_CACHE * (not lesson.cache_scale))


def repacking(model: Model, settings: Settings) -> str | None:
    """The quantization, unless vLLM keeps the weights as they are stored."""
    method = model.config.quantization.get("quant_method")
    return None if method == "fp8" else method or settings.quantization
