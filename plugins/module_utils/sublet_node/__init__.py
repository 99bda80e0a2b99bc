"""Code that runs on a node: Python 3.9 or later, standard library only.

The lease must be able to give a node back when the trial's own environment is broken.
"""
