"""invoke's entry point. `invoke --list` shows the tasks."""

from invoke import Collection

from sublet.tasks import checkpoint, experts, lab, site, trial

namespace = Collection(
    trial=trial.collection,
    checkpoint=checkpoint.collection,
    experts=experts.collection,
    site=site.collection,
    lab=lab.collection,
)
