"""Trying variants of a trial within one loan."""
