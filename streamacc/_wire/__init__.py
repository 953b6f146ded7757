"""Every struct that we store or publish. Released ones are frozen: see `framing.py`."""
