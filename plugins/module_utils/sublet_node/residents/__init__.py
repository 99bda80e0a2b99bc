"""The owner's services: finding, stopping and restoring them."""
