"""invoke's entry point. `invoke --list` shows the tasks."""

from invoke import Collection

from sublet.tasks import lab, trial

namespace = Collection(trial=trial.collection, lab=lab.collection)
