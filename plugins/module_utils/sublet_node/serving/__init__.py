"""The trial's own processes on the node: their start, their logs and their patches."""
