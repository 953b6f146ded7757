"""Audits: which examples to label, and what the labels say of each classifier."""
