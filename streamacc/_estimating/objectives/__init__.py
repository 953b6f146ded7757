"""Holds the best-founded figures to the limits that the config sets."""
