"""One resolved set of packages: locking it, and fetching it for nodes that install it offline."""
