"""Outputs from a fixed list of classes, or scores for them."""
