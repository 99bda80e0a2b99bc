"""A node's state, read with the system's own tools, to compare before and after a loan."""

from lab_nodes import host

from sublet import lab

READINGS = {
    "units": "systemctl list-units --all --plain --no-legend --type=service,timer --state=running,waiting,failed"
    " | cut -d' ' -f1 | grep -v '^user@'",
    "ports": "ss -Hltn | awk '{print $4}' | sort",
    "users": "cat /etc/passwd /etc/group",
    "shm": "df --output=size /dev/shm; ls -A /dev/shm",
    "gpus": "nvidia-smi --query-gpu=index,memory.used",
    "files": "find /etc /run /tmp /var/lib/sublet/work -name '*sublet*' -o -name 'ray*' 2>/dev/null",
    "environment": "cd /opt/vllm && find . -type f -printf '%p %s %m %u %T@\\n' | sort | sha256sum",
}


def fleet_state():
    script = "; ".join(f"echo '#{name}'; ({command})" for name, command in READINGS.items())
    return {name: host(name).run(script).stdout.splitlines() for name in lab.NODES}
