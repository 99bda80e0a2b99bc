"""What the node is and has: its GPUs, memory, processes and store."""
