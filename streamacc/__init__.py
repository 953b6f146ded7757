"""Estimate how often each classifier is wrong, without labels."""
