"""A recipe of vLLM's own collection, as it would run on one node with an NVIDIA GPU of no particular kind."""

import re
from collections.abc import Iterator
from typing import Any

from sublet.recipes import serve_line, shell
from sublet.recipes.command_line import NOT_RUN, flags_in
from sublet.recipes.draft import Draft, unusable
from sublet.recipes.shapes import items, mapping, text, variables

Json = dict[str, Any]

_ARGUMENTS = ("base_args", "extra_args", "vllm_args", "args")
_VARIABLES = ("base_env", "extra_env", "env")
_STRATEGY = "single_node_tp"


def read(recipe: Json, draft: Draft, variant_name: str | None) -> None:
    model, variants = mapping(recipe, "model"), mapping(recipe, "variants")
    chosen = variant_name or ("default" if "default" in variants else next(iter(variants), "default"))
    if variant_name and chosen not in variants:
        raise unusable(f"The recipe has no variant {chosen!r}", f"Use one of: {', '.join(variants) or 'none'}.")
    variant, strategies = mapping(variants, chosen), mapping(recipe, "strategy_overrides")
    strategy, hardware = mapping(strategies, _STRATEGY), mapping(recipe, "hardware_overrides")
    draft.model = text(variant.get("model_id") or model["model_id"] or "")
    draft.image = _image(variant.get("docker_image") or model.get("docker_image"))
    is_nightly = variant.get("nightly_required", model.get("nightly_required"))
    draft.needs_vllm = (
        "nightly" if is_nightly else text(variant.get("min_vllm_version") or model.get("min_vllm_version") or "")
    )
    for layer in (model, variant, strategy, mapping(hardware, "nvidia")):
        _lay(layer, draft)
    size = variant.get("tp", strategy.get("tp"))
    if type(size := size.get("default") if isinstance(size, dict) else size) is int:
        serve_line.add(draft, "--tensor-parallel-size", size)
    _features(recipe, chosen, variant, draft)

    for name in (each for each in variants if each != chosen):
        _leave(f"the variant {name}", variants[name], f"pass --variant {name} to take it instead", draft, always=True)
    others = {
        **hardware,
        **{f"{name} in this variant": each for name, each in mapping(variant, "hardware_overrides").items()},
    }
    for name in (each for each in others if each != "nvidia"):
        _leave(f"the settings for {name}", others[name], "add them if the GPUs are of that kind", draft)
    for name in strategies:
        left = mapping(strategy, "hardware_overrides") if name == _STRATEGY else strategies[name]
        _leave(f"the settings for {name}", left, "they are for another layout; trial.plan finds yours", draft)
    for name, preset in mapping(recipe, "presets").items():
        _leave(f"the preset {name}", preset, "it is tuned for one kind of GPU", draft)
    for each in items(recipe, "dependencies"):
        command = text(each.get("command") if isinstance(each, dict) else each)
        draft.drop(command[:200], "sublet installs only what runtime lists" if "install" in command else NOT_RUN)


def _image(given: Any) -> str | None:
    """It may go by the GPU's maker, and then by CUDA's release."""
    given = given.get("nvidia", given.get("cu130")) if isinstance(given, dict) else given
    given = given.get("cu130", next(iter(given.values()), None)) if isinstance(given, dict) else given
    return text(given) if given else None


def _features(recipe: Json, variant_name: str, variant: Json, draft: Draft) -> None:
    features, wanted_modes = mapping(recipe, "features"), mapping(variant, "default_modes")
    for name in features:
        feature = mapping(features, name)
        modes = {key: mapping(feature["modes"], key) for key in mapping(feature, "modes")}
        usable = [key for key, each in modes.items() if variant_name in (items(each, "variants") or [variant_name])]
        mode = next(
            (key for key in (wanted_modes.get(name), feature.get("default_mode"), *usable) if key in usable), None
        )
        if name in items(recipe, "opt_in_features") and name not in wanted_modes:
            _leave(f"the feature {name}", feature, "the recipe leaves it off; add it under serve if you want it", draft)
        elif _STRATEGY not in (items(feature, "strategies") or [_STRATEGY]):
            _leave(f"the feature {name}", feature, "it is for another layout", draft)
        else:
            _lay(modes.pop(mode) if mode else feature, draft)
            left = [modes, feature.get("hardware_overrides")]
            _leave(f"other settings of the feature {name}", left, "they are for another method or GPU", draft)


def _words(layer: Json) -> Iterator[str]:
    """An item is one word, but people also write a flag with its value, or keep a shell's quotes."""
    for item in (text(each) for key in _ARGUMENTS for each in items(layer, key)):
        yield from shell.split(item) if re.match(r"--?[\w.-]+\s|'.*'$", item, re.DOTALL) else [item]


def _lay(layer: Json, draft: Draft) -> None:
    serve_line.read([str(draft.model), *_words(layer)], draft)
    for key in _VARIABLES:
        draft.env |= variables(layer, key)


def _layers(part: Any) -> Iterator[Json]:
    if isinstance(part, dict):
        yield part
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _layers(inner)


def _leave(what: str, part: Any, why: str, draft: Draft, always: bool = False) -> None:
    layers = list(_layers(part))
    words = [word for layer in layers for word in _words(layer)]
    names = [
        *(flags_in(words).split() if words else []),
        *(n for e in layers for k in _VARIABLES for n in variables(e, k)),
    ]
    if names or always:
        draft.drop(what + f", with {' '.join(dict.fromkeys(names))}" * bool(names), why)
