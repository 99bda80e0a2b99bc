"""Tells the sublet role when it need not read the nodes and load the trial again. Workers inherit the variable."""

import os
import time
from typing import Any

from ansible.plugins.callback import CallbackBase

FRESH_SECONDS = 30


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "sublet_reuse"
    fresh_until = 0.0

    def v2_runner_on_ok(self, result: Any) -> None:
        if result.is_changed():
            self.fresh_until = 0.0
        elif result.task.action == "sublet_trial":
            self.fresh_until = time.monotonic() + FRESH_SECONDS

    def v2_playbook_on_play_start(self, play: Any) -> None:
        os.environ["SUBLET_NOTHING_CHANGED"] = "1" * (time.monotonic() < self.fresh_until)
