"""Decides what of a draft a trial can hold. All else is listed with its reason."""

import os
import re
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version
from pydantic import ValidationError

from sublet.engines.vllm import launchers
from sublet.recipes import serve_line
from sublet.recipes.draft import Draft, unusable
from sublet.recipes.shell import Unexpanded
from sublet.trial import Trial, image_name, is_loopback, loading, named, variables
from sublet.trial.values import HUB_ID

Json = dict[str, Any]

MOST_FLAGS = 1000
_OURS = "sublet sets this for each node"
_NOT_CARRIED = {
    **dict.fromkeys(launchers.OUR_FLAGS, _OURS),
    **{f"data-parallel-{each}": _OURS for each in ("address", "rpc-port", "rank", "start-rank", "size-local")},
    **{f"data-parallel-{each}-lb": _OURS for each in ("hybrid", "external", "multi-port-external")},
    **{
        f"ssl-{each}": "reach the server with trial.tunnel" for each in ("keyfile", "certfile", "ca-certs", "cert-reqs")
    },
    "download-dir": "the weights are staged in each node's store",
    "api-key": "it is a secret; put it in a file, and name that with api_key_file",
    "hf-token": "it is a secret; run hf auth login on this machine, which alone contacts the hub",
    "allowed-local-media-path": "it would let clients read the nodes' files",
}
_OF_THE_MACHINE = re.compile(
    r"\w+_IFNAME|NCCL_IB_\w+|UCX_NET_DEVICES|NVIDIA_\w+|MASTER_\w+|LD_\w+|PYTHON(PATH|HOME)|BASH_ENV|ENV|CUDA_HOME"
)
_OF_THE_HUB = re.compile(r"(HF|HUGGING_?FACE|TRANSFORMERS)_\w+")


class _NotHere(Exception):
    pass


def trial_of(draft: Draft, runtime: Json, is_chosen: bool, folder: Path) -> Json:
    """The keys of a trial file in `folder`. Unless the runtime `is_chosen`, the draft's image takes its place."""
    if len(draft.flags) > MOST_FLAGS:
        raise unusable(f"The source has more than the limit of {MOST_FLAGS:,} flags")
    trial: Json = {
        "model": _model(draft, folder),
        "runtime": _runtime(draft, runtime, is_chosen),
        "env": _env(draft),
        "serve": {},
    }
    if problem := _problem(trial, folder):
        raise unusable(f"The source makes no trial: {problem}")
    for name, flag in draft.flags.items():
        try:
            given = named.rewritten({name: flag.value}, lambda each: _path(each, draft, trial["model"], folder))
            why = _objection(name, flag.value) or _problem(trial | {"serve": given}, folder)
        except _NotHere as error:
            why = str(error)
        if why:
            draft.drop(serve_line.shown(flag.said, flag.value), why)
        else:
            trial["serve"] |= given
    return trial


def _problem(trial: Json, folder: Path) -> str | None:
    try:
        Trial.model_validate(trial, context={"folder": folder})
    except ValidationError as error:
        return "; ".join(loading.problems(error)).removeprefix("serve: ").removeprefix("with engine vllm, ")
    return None


def _objection(name: str, value: Any) -> str | None:
    if name == "host" and not is_loopback(str(value)):
        return "anyone who reached the head could use the server; use trial.tunnel, or give host with api_key_file"
    if name in (launchers.BACKEND_FLAG, "data-parallel-backend") and value == "ray":
        return "sublet starts Ray only if runtime names a release of it, and vLLM needs none"
    if value is None or value == []:
        return "it has no value"
    if isinstance(value, str) and re.fullmatch(r"\{[\w.]+\}|<[\w .-]+>", value):
        return "it is a placeholder that nothing fills"
    return _NOT_CARRIED.get(name)


def _model(draft: Draft, folder: Path) -> Json:
    if not draft.model:
        raise unusable("The source names no model", "Give it after vllm serve, or as model in a config or a recipe.")
    if isinstance(draft.model, Unexpanded):
        raise unusable(
            f"The model is {draft.model}, and {serve_line.NOT_EXPANDED}", "Write the model's name in its place."
        )
    if revision := draft.flags.pop("revision", None):
        draft.revision = str(revision.value)
    source, pinned = _on_the_host(draft.model, draft), {"revision": str(draft.revision)} if draft.revision else {}
    path = draft.folder / os.path.expanduser(source)
    if draft.is_own and (source.startswith(("/", ".", "~")) or os.path.isdir(path)):
        return {"source": source if source.startswith(("/", "~")) else _from(folder, path)}
    if source.startswith("/"):  # A recipe means the nodes' own, and must not send them a folder of this machine.
        return {"source": source, "shared": True}
    if not HUB_ID.fullmatch(source):
        raise unusable(f"The model {source[:200]!r} is not a hub id such as Qwen/Qwen3-8B")
    return {"source": source, **pinned}


def _runtime(draft: Draft, given: Json, is_chosen: bool) -> Json:
    if draft.image and (is_chosen or isinstance(draft.image, Unexpanded)):
        draft.drop(f"the image {draft.image}", "--runtime takes its place" if is_chosen else serve_line.NOT_EXPANDED)
    elif draft.image:
        try:
            image_name.parse(draft.image)
        except ValueError as error:
            raise unusable(str(error)) from error
        return {"image": draft.image}
    if draft.needs_vllm and not is_chosen and _is_newer(draft.needs_vllm, given["vllm"]):
        draft.drop(
            f"vLLM {draft.needs_vllm}",
            f"the shipped runtime has {given['vllm']}; give a newer image or wheel under runtime",
        )
    return given


def _is_newer(needed: str, shipped: str) -> bool:
    try:
        return Version(needed) > Version(shipped)
    except InvalidVersion:
        return True


def _env(draft: Draft) -> dict[str, str]:
    kept = {}
    for name, value in draft.env.items():
        if why := variables.objection(name):
            draft.drop(name, f"it {why}")
        elif _OF_THE_HUB.fullmatch(name):
            draft.drop(name, "the nodes run offline, on what this machine has staged")
        elif _OF_THE_MACHINE.fullmatch(name):
            draft.drop(f"{name}={value}", "it describes a machine; if yours needs it, set it in sublet_env")
        elif isinstance(value, Unexpanded) or value == f"${name}" or re.search(r"\{launch\.\w+\}", value):
            draft.drop(f"{name}={value}", serve_line.NOT_EXPANDED)
        else:
            kept[name] = str(value)
    return kept


def _on_the_host(path: str, draft: Draft) -> str:
    for target in sorted(draft.mounts, key=len, reverse=True):
        if f"{path}/".startswith(f"{target}/"):
            return draft.mounts[target] + path.removeprefix(target)
    return path


def _path(each: named.Named, draft: Draft, model: Json, folder: Path) -> str:
    """A file that a trial names is sent to the nodes, so a recipe may name only one of its own."""
    if each.value == draft.model and not model["source"].startswith((".", "~")):
        return str(model["source"])
    path = Path(os.path.realpath(draft.folder / os.path.expanduser(_on_the_host(each.value, draft)).replace("\0", "")))
    is_here = (os.path.isfile if each.kind == "file" else os.path.isdir)(path)
    if is_here and (draft.is_own or path.is_relative_to(draft.folder)):
        return _from(folder, path)
    if each.is_hub_id or (not each.is_path and each.kind != "file"):
        return each.value
    if not (draft.is_own or path.is_relative_to(draft.folder)):
        raise _NotHere("it names a path outside the recipe's folder; put a copy beside the trial, and add the flag")
    raise _NotHere("what it names is not on this machine; put a copy beside the trial, and add the flag")


def _from(folder: Path, path: Path) -> str:
    relative = os.path.relpath(path, folder)
    return str(path) if relative.startswith("../../") else relative if relative.startswith("../") else f"./{relative}"
