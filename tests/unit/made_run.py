"""A made-up run directory of two GPU nodes, in format 1. node-b's clock is an hour ahead of the head's."""

import json

from sublet import trial as trials

START, AHEAD = 1_800_000_000, 3600
MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script> | ``` [a](b) {{ 7 * 7 }}"
TRIAL = trials.load(trials.find("qwen3.5-397b")).model_dump(mode="json")
GPU = {
    "busy_pct": 50,
    "memory_mib": 90112,
    "memory_total_mib": 97887,
    "power_w": 150,
    "power_limit_w": 600,
    "temperature_c": 55,
    "pcie_generation": 5,
    "pcie_generation_max": 5,
    "pcie_lanes": 16,
    "pcie_lanes_max": 16,
}
HOST = {
    "cpu_pct": 10,
    "cpus": 64,
    "ram_mib": 153600,
    "ram_total_mib": 524288,
    "rx_bytes_s": 1e6,
    "tx_bytes_s": 2e6,
    "rdma_rx_bytes_s": None,
    "rdma_tx_bytes_s": None,
    "link_mbit": 200_000,
}
STAGE = {"weights": 124 << 30, "offloaded": 64 << 30, "budget": 88 << 30}


def request(phase="load", number=1, stream=0, at=0, seconds=10, first_token=1, tokens=100, **more):
    return {
        "format": 1,
        "launch": "first",
        "bench": None if phase == "cold" else "one",
        "phase": phase,
        "number": number,
        "stream": stream,
        "at": START + at,
        "seconds": seconds,
        "first_token": first_token,
        "gaps": [(seconds - first_token) / (tokens - 1)] * (tokens - 1),
        "prompt_tokens": 64,
        "output_tokens": tokens,
        "cached_tokens": None,
        "text": "an answer",
        "error": None,
        **more,
    }


def requests(seconds=20, bench="one", **more):
    """The load passes begin at 20 s and at 50 s."""
    load = (request("load", n, s, 30 * n - 10, seconds, bench=bench, **more) for n in (1, 2) for s in range(4))
    return [request("cold", at=-100, seconds=50, first_token=25), request("warm", bench=bench), *load]


def bench(name="one", label="", pcie_ceiling=None):
    estimates = {"pcie_bytes_per_token": 4e9, "pcie_ceiling": pcie_ceiling, "fabric_bytes_per_token": 16384}
    plan = {
        "stages": [{**STAGE, "gpus": [{"node": node, "index": 0}]} for node in ("node-a", "node-b")],
        "nodes": {"node-a": {"pinned": 64 << 30, "needed": 70 << 30}},
        "estimates": {**estimates, "link_mbit": None, "links": []},
    }
    clocks = {"node-a": {"ahead": 5, "within": 0.01}, "node-b": {"ahead": 5 + AHEAD, "within": 0.01}}
    hardware = {node: {"gpus": [{"index": 0, "name": "Big GPU"}], "ram": 512 << 30} for node in clocks}
    found = {"bench": name, "launch": "first", "label": label, "settings": {"concurrency": 4, "passes": 2}}
    return {"format": 1, **found, "clocks": clocks, "hardware": hardware, "plan": plan}


def append(path, records):
    with path.open("a") as file:
        file.writelines(json.dumps({"format": 1, **each}) + "\n" for each in records)


def write(folder, sent=None, gpu=(), host=(), serve=(), text="a line", head_gpu="Big GPU", pauses=None, **options):
    """`text` stands wherever a log or a node's name for something does. `gpu` and `host` hold under load."""
    trial = TRIAL | {"serve": TRIAL["serve"] | dict(serve)}
    pause = {"resident": "stt", "part": "stt.service", "since": START, "until": START + 754, "status": "done"}
    for node, ahead in (("node-a", 0), ("node-b", AHEAD)):
        (own := folder / node).mkdir(parents=True)
        variables = {"is_head": not ahead, "gpus": [0], "fabric_interface": "fab0", "env": {}}
        versions = {"runtime": {"versions": {"python": "3.12.3", "vllm": "0.19.1"}}, "checkpoint": {"commit": "ea5b"}}
        append(own / "settings.json", [{"name": "big", "trial": trial, "host": variables, **versions}])
        append(own / "loan.json", [{"loan": {"pauses": [] if ahead else pauses or [pause]}}])
        residue = {"category": "residue", "name": text, "detail": "root's", "size": 64 << 20}
        append(own / "audit.json", [{"compared": True, "differences": [residue] * bool(ahead)}])
        for second in range(-5, 80):
            loaded, at = 20 < second <= 40 or 50 < second <= 70, {"at": START + ahead + second}
            of_gpu = {"kind": "gpu", "gpu": 0, **GPU, **(dict(gpu) if loaded else {"busy_pct": 0})}
            of_host = {"kind": "host", **HOST, **dict(host if loaded else ()), "sampler_cpu_seconds": 1 + second / 200}
            append(own / "telemetry.jsonl", [at | of_gpu, at | of_host])
    launch = {"script": "exec vllm serve /model", "trial": trial, "head_gpus": [head_gpu], "memory_lines": [text]}
    append(folder / "node-a/launches.jsonl", [{"launch": "first", "seconds_since_start": 600, **launch}])
    append(folder / "node-a/benches.jsonl", [bench(**options)])
    append(folder / "node-a/requests.jsonl", requests(text=text) if sent is None else sent)
    return folder
