"""Whether a trial fits a fleet, and how it should be cut, from the checkpoint's headers alone.

`Planner` does arithmetic and no I/O. `gather` fetches what it is made from.
"""
