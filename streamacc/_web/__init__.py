"""Serving over HTTP: the daemon's routes, and the labelling page."""
