"""The programs that can serve a trial. Each module here defines one, as ENGINE; docs/reference/engines.md says how."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from sublet.launch.launch import Launch, Process
from sublet_node.findings import Finding

if TYPE_CHECKING:
    from sublet.launch.fleet import Fleet
    from sublet.trial import Trial

Flags = Mapping[str, Any]

DEFAULT = "vllm"


class Engine(ABC):
    """A server with the OpenAI completions API and /health, which takes host, port and served-model-name."""

    name: str  # under `engine` in a trial
    title: str  # in messages
    packages: Sequence[str]  # An existing environment is adopted only if these are the locked releases.
    default_flags: Flags
    share_flag: str  # the share of each GPU's memory that it takes
    sequences_flag: str  # how many requests it runs at once
    flag_check: str  # Python or shell. Given commands, it prints {"errors": [what the engine's own parser says]}.
    flag_help: str  # the command that lists its flags
    api_key_variable: str
    unguarded: str  # the routes that need no key
    nvcc_fix: str

    # Run with a list of commands once the weights are staged, it prints {"errors": [...], "unasked": [...]}.
    validator = ""
    # Run in the same way before the residents stop, it fills the engine's caches and adds the "files" that it opened.
    warm_up = ""
    early_imports: Sequence[str] = ()  # slow ones that take no GPU, made by its process before the residents stop
    uses_ray = False  # whether a trial may give it a Ray cluster, with runtime.ray
    is_rehearsed = False  # whether step 7 proves the fabric and the GPUs for it, which takes torch
    is_planned = False  # whether trial.plan can size it as it does vLLM
    reads_gguf = False  # trial.plan then sizes it as it does llama.cpp
    auto_flag = ""  # the one that the plan can decide
    compiles = True  # whether it needs a C compiler as it starts
    describe_image = ""  # A shell script that prints what roles/python_runtime's describe.py would.
    release_form: tuple[str, str] | None = None  # if not x.y.z: a pattern whose group is the release, and an example
    usual_python = ""  # for an engine that is no Python package, so that a trial need not choose one
    keeps_experts_in_ram = False  # all of them, whatever room the GPUs have
    own_keys: Sequence[str] = ()  # keys of a trial that not every engine takes
    patches: Mapping[str, Mapping[str, str]] = {}  # by name, as roles/vllm_patch reads them

    # Its log, as sublet_node.diagnosis reads it.
    signatures: Sequence[str] = ()  # words that only its log has
    fatal_lines: Sequence[str] = ()
    known_causes: Sequence[Mapping[str, Any]] = ()
    echoes: Sequence[str] = ()  # exceptions that only say that something else has failed
    milestones: Sequence[str] = ()  # Whatever went wrong before one of these was survived.
    stalls: Sequence[Mapping[str, Any]] = ()  # lines after which it may hang
    remarks: Sequence[Mapping[str, str]] = ()
    memory_lines: Sequence[str] = ()

    @property
    def release_key(self) -> str:
        """Under `runtime` in a trial."""
        return self.name.replace("-", "_")

    @abstractmethod
    def requirements(self, releases: Mapping[str, str]) -> list[str]:
        """For the resolver, from the releases under `runtime`."""

    @abstractmethod
    def command(self, flags: Flags, has_key: bool) -> list[str]:
        """The key itself is in `api_key_variable`."""

    @abstractmethod
    def environment(self, address: str, cache: str) -> dict[str, str]:
        """For a node with that fabric address, and that folder for compiled kernels."""

    @abstractmethod
    def cuda_major(self, release: str) -> int: ...

    @abstractmethod
    def needs_nvcc(self, flags: Flags, capability: int) -> bool: ...

    def launch(self, trial: "Trial", fleet: "Fleet") -> Launch:
        """By default, `command` on the head. The trial's flags are those of one run, with nothing left to decide."""
        server = Process(fleet.head_node.name, self.command(trial.flags(), bool(trial.api_key_file)))
        return Launch.on_ray(fleet, server, trial.runtime.ray) if trial.runtime.ray else Launch.of(fleet, [server])

    def defaults(self, releases: Mapping[str, str]) -> Flags:
        """The flags under a trial's own, given the releases under its `runtime`."""
        return self.default_flags

    def conflicts(self, flags: Flags, releases: Mapping[str, str]) -> Iterable[str]:
        """Between those flags and those releases."""
        return ()

    def problems(self, flags: Flags, has_key: bool) -> Iterable[str]:
        """With flags that its parser would take, but sublet cannot."""
        return ()

    def offload_evidence(self, flags: Flags) -> Sequence[str]:
        """Log lines, one of which must appear if these flags took effect."""
        return ()

    def counts_requests(self, flags: Flags) -> bool:
        """Whether /metrics shows its use. Each engine has one of these flags."""
        on = (flags[name] for name in ("metrics", "enable-metrics") if name in flags)
        return all(on) and not flags.get("disable-log-stats")

    def conda_choices(self, release: str) -> Sequence[Sequence[str]]:
        """Its conda-forge packages. The first choice that can be resolved is taken."""
        return [[]]

    def ptx_driver(self, release: str) -> int | None:
        """The oldest driver that can compile the kernels that it ships as PTX."""
        return None

    def sampler_fix(self, release: str, variables: Mapping[str, Any]) -> str | None:
        """If it would compile a sampler with whatever nvcc there is, how to do without."""
        return None

    def patience(self, seconds: int) -> Mapping[str, str]:
        """Variables that let one request take that long: the first may compile kernels, stage after stage."""
        return {}

    def hazards(self, trial: "Trial", gpu_nodes: int) -> Iterable[Finding]:
        """Its known faults, which would show only after the weights had loaded."""
        return ()

    def log_guide(self) -> dict[str, list[Any]]:
        """What the diagnosis needs to know of its log."""
        names = ("fatal_lines", "known_causes", "echoes", "milestones", "stalls")
        return {name: list(getattr(self, name)) for name in names}

    def gpu_share(self, flags: Flags, release: str = "") -> float:
        """Of each GPU, which must be free before the server starts."""
        return float(flags.get(self.share_flag, 0.9))


@cache
def known() -> dict[str, Engine]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {module.ENGINE.name: module.ENGINE for module in modules if hasattr(module, "ENGINE")}
