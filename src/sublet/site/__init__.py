"""From SSH host names to a commented inventory."""
