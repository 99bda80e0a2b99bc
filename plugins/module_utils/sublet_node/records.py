"""The records that pass between the controller, the roles and node code. They travel as JSON."""

from __future__ import annotations

from typing import Any, TypedDict

Json = dict[str, Any]


class Host(TypedDict):
    """sublet_host: the inventory's sublet_* variables (docs/reference/settings.md), in seconds and bytes."""

    gpus: list[int]
    fabric_interface: str
    infiniband: bool
    allow: list[str]
    residents: list[Json]
    fuse: int
    grace: int
    settle: int
    boot_wait: int
    notify: str | list[str] | None
    user: str
    store: str
    archive: str | None
    reserve: int
    rate_limit: int | None
    downloads: bool
    environment: str | None
    container_engine: str | None
    env: Json
    cuda_home: str
    ray_port: int
    hardware: Json
    waive: list[str]
    default_trial: str | None
    head: str
    is_head: bool
    layout: Json


class Loan(TypedDict, total=False):
    """As in docs/reference/ledger.md. A loan that an earlier release opened lacks some of these."""

    id: str
    trial: str
    trial_file: str
    engine: str
    operator: str
    opened: int
    boot_id: str
    baseline: Json
    notify: str | list[str] | None
    members: dict[str, str | None]
    member: str
    inventory: str
    lease: int | None
    floating: bool
    fuse: int | None
    ends: int | None
    deadline: int | None
    booted: int | None
    gpus: list[int]
    cut: str  # the term of the owner's that ends it early
    attended: bool  # A command is using the server, and renews the deadline.
    trouble: Json
    damage: str
    ending: str
    by_operator: bool
    resume: int
    resume_steady: int
    # Only in a summary.
    format: int
    steps: list[str]
    paused: list[str]
    outstanding: list[str]
    excused: list[str]
    events: list[Json]
    pauses: list[Json]
    backups: str
    logs: list[str]


class Facts(TypedDict, total=False):
    """sublet_facts. Empty for a node that has not been asked."""

    machine: str
    python: str
    cpus: int | None
    login: str
    address: str | None
    device_groups: list[int]
    loan_gid: int | None
    user: Json | None
    loan: Loan | None
    diffs: list[str]  # the marks of those that are in effect
    guard: Json
    terms: Json
    name_on_network: str
    identity: str
    claim: Json | None
    last_loan: Loan | None
    ray: str
    server: str
    environment: str | None
    endpoint: Json | None
    runtimes: dict[str, Json]
    checkpoints: dict[str, Json]


class Entry(TypedDict, total=False):
    """A change, and how to undo it (docs/reference/ledger.md). Each kind has its own few of these."""

    kind: str
    name: str
    phase: str
    user: str | None
    after_reboot: bool
    # What the ledger adds, and the undo.
    number: int
    step: str
    before: Any
    status: str
    detail: str
    superseded: bool
    edited: bool
    since: int
    at: int
    # A path, a mount or shared memory.
    as_named: bool
    if_empty: bool
    owner: int
    group: int
    sha256: str
    mark: str
    follows: str
    diffs: str
    size: int
    uid: int
    gid: int
    # A unit, a container or a command.
    state: str
    engine: str
    argv: list[str]
    succeeds_with: list[int]
    unless: Json
    stop_seconds: float
    # A resident.
    resident: str
    logs: str
    needs: dict[str, str]
    ports: list[str]
    seen: Json
    enabled: bool
    excused: bool
    restless: bool
    job: bool
    fell: str
    launches: bool
    launched: Json
    stop: list[str]
    witness: Json
    settle: int
    boot_wait: int
    remake: str
    compose_up: Any
    # A check or a watch.
    check: Json
    timeout: float
    event: str
    grace: int
    beside: Json
    resident_to_hold: Json
    if_it_restarts: Json
