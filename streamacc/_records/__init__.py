"""Bytes become records: JSON, and the mappings of `inputs`. No I/O happens here."""
