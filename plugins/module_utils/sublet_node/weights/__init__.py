"""Verifying, copying and deleting weights. None of it needs a loan."""
