"""The trial file."""

from sublet import old_names
from sublet.trial.flags import is_loopback
from sublet.trial.loading import find, load
from sublet.trial.model import Model
from sublet.trial.runtime import Runtime
from sublet.trial.schema import Trial

__all__ = ["Model", "Runtime", "Trial", "find", "is_loopback", "load"]

old_names.forward(__name__)
