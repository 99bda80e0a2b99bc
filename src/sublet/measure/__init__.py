"""Measuring a trial: the protocol, the run directory's raw data, and the figures made of it."""
