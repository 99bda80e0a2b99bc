"""Sends a node's job the files that only the controller can reach, over Ansible's own connection."""

import shlex
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sublet.checkpoint.jobs import POLL_SECONDS, JobAction, progress
from sublet.playing.action import plain
from sublet_node.findings import refusal
from sublet_node.weights import job, shelf, upload
from sublet_node.weights.meter import Meter

BATCH_BYTES = 64 << 20


class ActionModule(JobAction):
    def act(self, task_vars: Any, id: str, manifest: Any, names: Any, target: Any) -> dict[str, Any]:
        manifest, target, limit = plain(manifest), plain(target), task_vars["sublet_host"]["rate_limit"]
        listed = {file["name"]: file for file in manifest["files"]}
        due = [(listed[name], target["arrived"].get(name, 0)) for name in names]
        batches = _batches(manifest, target["folder"], due, min(BATCH_BYTES, 5 * (limit or BATCH_BYTES)))
        python = [task_vars["sublet_facts"]["python"], "-S", "-m", upload.__name__, id]
        command = shlex.join(["env", f"PYTHONPATH={job.path('program')}", *python])
        meter, started, shown = Meter(limit), time.monotonic(), time.monotonic()
        meter.expect(sum(file["size"] - offset for file, offset in due))
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, batches, None)
            while batch := ahead.result():
                ahead = reader.submit(next, batches, None)
                done = self._low_level_execute_command(command, in_data=batch)
                if done["rc"] and "result" in self.call(task_vars, "awaited", id=id, seconds=1):
                    break  # The job says why.
                if done["rc"]:
                    said = done["stderr"].strip().rpartition("\n")[2]
                    raise refusal(
                        "transfer-failed", f"The upload failed: {said}", "Run this command again; it resumes."
                    )
                meter.advance(len(batch))
                if (now := time.monotonic()) - shown >= POLL_SECONDS:
                    shown, rate = now, round(meter.done / (now - started))
                    status = {"kind": "copy", "done": meter.done, "total": meter.total, "rate": rate}
                    self.show(f"{task_vars['inventory_hostname']}: {progress(status)}")
        return {}


def _batches(manifest: Any, folder: str, due: list[tuple[Any, int]], size: int) -> Iterator[bytes]:
    from sublet.checkpoint import contents  # A teardown loads this action, and may have only ansible-core.

    pieces, held = [], 0
    for file, offset in due:
        for block in contents.blocks(manifest, file, offset):
            pieces += [upload.piece(shelf.part_of(folder, file), offset, len(block)), block]
            offset, held = offset + len(block), held + len(block)
            if held >= size:
                yield b"".join(pieces)
                pieces, held = [], 0
    yield b"".join(pieces)
