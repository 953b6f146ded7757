"""Estimators: pure functions from counts, options and a previous solution to error rates."""
