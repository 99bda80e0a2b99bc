"""Measures the server from the head itself, so that the operator's link is in no figure."""
