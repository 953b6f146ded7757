"""Drift: whether a window differs from its baseline, and who is to blame."""
