"""The invoke tasks. They import what they use as they run, so that `invoke --list` stays quick."""
