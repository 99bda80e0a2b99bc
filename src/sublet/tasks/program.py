"""Every task, and the `sublet` command, which offers them with no checkout."""

import sys
from importlib import metadata
from typing import Any

from invoke import Collection, Program

from sublet.tasks import base, checkpoint, core_flags, experts, lab, overview, site, trial
from sublet_node import streams

namespace = Collection(
    trial=trial.collection,
    checkpoint=checkpoint.collection,
    experts=experts.collection,
    site=site.collection,
    lab=lab.collection,
)


class _Sublet(Program):
    """Its help offers only the flags that have an effect. invoke needs the others in order to run."""

    helping = False

    def print_help(self) -> None:
        self.helping = True
        print(*overview.lines(namespace), sep="\n")
        self.print_columns(self.initial_context.help_tuples())

    def core_args(self) -> list[Any]:
        flags = {flag.name: flag for flag in super().core_args()}
        flags["dry"].help = "The same as --check. A task that has no --check is refused."
        return [flag for name, flag in flags.items() if not (self.helping and name in core_flags.REFUSED)]


def begin() -> None:
    """Before invoke prints or runs anything."""
    streams.guard()
    with base.ending("--json" in sys.argv):
        core_flags.check_line(sys.argv[1:], namespace)


def main() -> None:
    begin()
    _Sublet(metadata.version("sublet"), namespace, name="sublet", binary="sublet", binary_names=["sublet"]).run()
