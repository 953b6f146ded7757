"""Gathering outputs that arrive apart into whole examples."""
