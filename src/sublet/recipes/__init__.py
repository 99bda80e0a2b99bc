"""Turns what people already have, such as a command line or a recipe, into a trial file. Nothing here runs it."""
