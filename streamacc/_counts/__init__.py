"""Counts of output patterns: all that any estimator ever sees of the examples."""
