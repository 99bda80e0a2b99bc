"""Runs a benchmark on the head. Nothing polls during a pass, so nothing of ours disturbs it."""

import secrets
from typing import Any

from sublet.measure import figures, planned, protocol
from sublet.playing.action import ControllerAction, plain
from sublet_node import layout
from sublet_node.findings import refusal


class ActionModule(ControllerAction):
    def act(
        self, task_vars: Any, settings: Any, label: str = "", only_check: bool = False, **setting: Any
    ) -> dict[str, Any]:
        wanted = protocol.checked(plain(settings))
        if only_check:
            return self._on_head(task_vars, action="check", load=wanted.load(1))
        bench, setting = secrets.token_hex(4), self._setting(task_vars, **setting)
        about = {"bench": bench, "label": str(label), "settings": wanted.model_dump(), **setting}
        if (done := self._on_head(task_vars, action="note", about=about)).get("failed"):
            return done
        launches = set()
        for phase, number, load in wanted.schedule():
            self.show(f"{phase}, pass {number}: {load['streams']} x {load['output_tokens']} tokens")
            names = {"bench": bench, "phase": phase, "number": number}
            if (done := self._on_head(task_vars, action="pass", about=names, load=load)).get("failed"):
                return done
            self.say(figures.progress(done["requests"]))
            launches.add(done["requests"][0]["launch"])
            if all(each["error"] for each in done["requests"]):
                break
            if len(launches) > 1:
                raise refusal("bench-failed", "The server was restarted between two passes", "Run this again.")
        return {"bench": bench}

    def _on_head(self, task_vars: Any, **arguments: Any) -> dict[str, Any]:
        return dict(self._execute_module(module_args=arguments, task_vars=task_vars))

    def _setting(self, task_vars: Any, launch: Any, clock: str, measured: str) -> dict[str, Any]:
        """For a report that is written when the machines are gone. `clock` and `measured` name each node's results."""
        clocks = {node: each["clock"] for node, each in self.of_each(task_vars, clock).items()}
        hardware = {node: each["hardware"] for node, each in self.of_each(task_vars, measured).items()}
        model = (plain(launch) or {}).get("trial", {}).get("model", {})
        files = {"path": layout.MODEL, **{key: model.get(key, []) for key in ("include", "exclude")}}
        headers = self._execute_module("sublet_tensors", files, task_vars=task_vars)
        plan = planned.of(plain(launch), headers, self.fleet(task_vars), hardware)
        return {"clocks": clocks, "hardware": hardware, **plan}
