"""Audits: which examples to label, and what the labels say of each classifier."""

from streamacc._monitors.audit.report import Report, with_audit

__all__ = ["Report", "with_audit"]
