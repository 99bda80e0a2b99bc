"""Every task, and the `sublet` command, which offers them with no checkout."""

from importlib import metadata

from invoke import Collection, Program

from sublet.tasks import checkpoint, experts, lab, site, trial

namespace = Collection(
    trial=trial.collection,
    checkpoint=checkpoint.collection,
    experts=experts.collection,
    site=site.collection,
    lab=lab.collection,
)


def main() -> None:
    Program(metadata.version("sublet"), namespace, name="sublet", binary="sublet", binary_names=["sublet"]).run()
