"""Fixed places on every node. Roles read them as `sublet_host.layout`."""

from __future__ import annotations

# Found with no inventory and no trial file, and kept across reboots.
STATE = "/var/lib/sublet"
LEDGER = f"{STATE}/ledger"
LOGS = f"{STATE}/logs"
COMMAND = f"{STATE}/sublet-node"
WORK = f"{STATE}/work"

# The owner's, who may limit a loan there.
TERMS = "/etc/sublet/terms.ini"
# For everyone on the node during a loan: pam_motd shows the first at login.
NOTICE = "/run/motd.d/sublet"
ON_PATH = "/usr/local/bin/sublet-node"

# The same path on every node, wherever its store is; gone after a reboot.
RUN = "/run/sublet"
ENVIRONMENT = f"{RUN}/env.sh"
MODEL = f"{RUN}/model"
COMPANIONS = f"{RUN}/models"  # links to a tokenizer, a draft model or a LoRA that a flag names
HOOK = f"{RUN}/hook"
PATCHED = f"{RUN}/patched"  # packages with the trial's diffs, where the installed ones may not be changed
ENGINE_CONFIG = f"{RUN}/engine"
MOE_CONFIGS = f"{RUN}/moe-configs"
ENDPOINT = f"{RUN}/endpoint.json"
API_KEY = f"{RUN}/api-key"
RAY_TOKEN = f"{RUN}/ray-token"
# While this file exists, a server that was started before the residents stopped waits, and takes no GPU and no port.
HOLD = f"{RUN}/held/wait"

# A second copy of the ledger, for when the disk is full or the first is damaged.
LEDGER_COPY = "/run/sublet-ledger.json"

# The program and the progress of the one job that reads or copies weights. It needs no loan.
TRANSFER = "/run/sublet-transfer"
# From sublet_ray_port: one that Ray leaves free, within the range that a firewall must open anyway.
TRANSFER_PORT_OFFSET = 10
IPERF_PORT_OFFSET = 11
BEACON_PORT_OFFSET = 12
# Without Ray: where vLLM's launchers meet, and the first of the ports that show each process to be alive.
MASTER_PORT_OFFSET = 13
PROCESS_PORT_OFFSET = 21
PROOF_PORT_OFFSET = 14
USE_PORT_OFFSET = 15

# Units and drop-ins under /run are gone after a reboot. The timer is under /etc, since it must then end the loan.
VOLATILE_UNITS = "/run/systemd"
LASTING_UNITS = "/etc/systemd/system"
DROP_IN = "90-sublet-quiet"

TIMER_UNIT = "sublet-lease.timer"
TRANSFER_UNIT = "sublet-transfer.service"
RAY_UNIT = "sublet-ray.service"
SERVER_UNIT = "sublet-server.service"  # A second process on one node is sublet-server-2.service, and so on.
BEACON_UNIT = "sublet-beacon.service"
PROOF_UNIT = "sublet-proof.service"
USE_UNIT = "sublet-use.service"
TELEMETRY_UNIT = "sublet-telemetry.service"

# The server's unit writes this as it starts, so that an earlier attempt's errors are not read as this one's.
START_MARK = "sublet: starting"
# What follows this is copied from other logs, and is not the unit's own last word.
STOP_MARK = "sublet: stopped"

# A held server logs this once it has done all that it may.
HELD_MARK = "sublet: imported, and waiting for the GPUs"

# Our units run with this group, so what they leave in /dev/shm can be told from the same user's other files.
GROUP = "sublet-loan"

# Marks a container that sublet made.
CONTAINER_LABEL = "sublet.trial"

# Marks a serving user that sublet made, in its passwd comment.
USER_COMMENT = "sublet trial"
