"""Drives the same path over examples that are all at hand, in files or arrays, as one pane."""
