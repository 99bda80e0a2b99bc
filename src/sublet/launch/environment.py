"""The environment of the loan's units on a node. With Ray, workers descend from its unit, so all they need is here."""

from typing import TYPE_CHECKING

from sublet import engines
from sublet.engines import Engine
from sublet_node import layout, system
from sublet_node.records import Host

if TYPE_CHECKING:
    from sublet.launch.fleet import Node

# An engine on the head alone needs no fabric, and must work when that is what has failed.
_LOOPBACK = {"NCCL_SOCKET_IFNAME": "=lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


def ray_ports(base: int) -> dict[str, int]:
    """All fixed and all ours, so that an owner's Ray keeps its own. By `ray start` flag."""
    named = ["port", "node-manager-port", "object-manager-port", "runtime-env-agent-port"]
    named += ["dashboard-agent-grpc-port", "dashboard-agent-listen-port", "metrics-export-port"]
    named += ["ray-client-server-port"]
    fixed = {flag: base + offset for offset, flag in enumerate(named)}
    return fixed | {"min-worker-port": base + 21, "max-worker-port": base + 520}


def fabric(host: Host) -> dict[str, str]:
    """To NCCL a bare name is a prefix: eth1 would also match eth10."""
    interface = host["fabric_interface"]
    ours = {
        "NCCL_SOCKET_IFNAME": f"={interface}",
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_IB_DISABLE": "0" if host["infiniband"] else "1",
    }
    return {name: str(host["env"].get(name, value)) for name, value in ours.items()}


def cache_folder(node: "Node") -> str:
    """By uid, because the user comes and goes with the loan while its compiled kernels stay."""
    return f"{node.host['store']}/cache/{(node.facts.get('user') or {}).get('uid')}"


def of(
    node: "Node",
    prefix: str,
    head_address: str,
    engine: Engine | None = None,
    ray: bool | None = None,
    spans: bool = False,
) -> dict[str, str]:
    """`spans` says that it uses the fabric even without Ray."""
    host, engine = node.host, engine or engines.known()[engines.DEFAULT]
    if engine.uses_ray if ray is None else ray:
        address, links = node.address, _ray(host, head_address)
    else:
        address, links = (node.address, fabric(host)) if spans else ("127.0.0.1", _LOOPBACK)
    extra = {name: str(value) for name, value in host["env"].items()}
    search = [f"{prefix}/bin", extra.pop("PATH", ""), f"{host['cuda_home']}/bin", system.SEARCH_PATH]
    return {
        "PATH": ":".join(filter(None, search)),
        "USER": host["user"],
        "HOME": f"{layout.WORK}/home",
        "TMPDIR": f"{layout.WORK}/tmp",
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        # An adopted environment is someone else's, and may be writable.
        "PYTHONDONTWRITEBYTECODE": "1",
        "CUDA_HOME": host["cuda_home"],
        # The order of nvidia-smi, by whose indices the inventory lends GPUs.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, host["gpus"])),
        **engine.environment(address, cache_folder(node)),
        **links,
        **extra,
    }


def in_image(variables: dict[str, str], host: Host, own: dict[str, str]) -> dict[str, str]:
    """The node's search path and CUDA toolkit mean nothing there. `own` has the image's variables."""
    search = ":".join(filter(None, [str(host["env"].get("PATH", "")), own.get("PATH", system.SEARCH_PATH)]))
    kept = {name: value for name, value in variables.items() if name != "CUDA_HOME" or name in host["env"]}
    return kept | {"PATH": search}


def _ray(host: Host, head_address: str) -> dict[str, str]:
    return {
        "RAY_ADDRESS": f"{head_address}:{host['ray_port']}",
        "RAY_TMPDIR": layout.WORK,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": layout.RAY_TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        # Even so the head reports once, to say that reporting is off. This is no URL, so nothing is sent.
        "RAY_USAGE_STATS_REPORT_URL": "off",
        # These have no flags. They would be the same as an owner's Ray's, and among the ephemeral ports.
        "AUTOSCALER_METRIC_PORT": str(host["ray_port"] + 8),
        "DASHBOARD_METRIC_PORT": str(host["ray_port"] + 9),
        "RAY_DEDUP_LOGS": "0",
        **fabric(host),
    }
