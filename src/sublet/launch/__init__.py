"""Which processes a trial runs on which nodes, and what the roles are told of that."""
