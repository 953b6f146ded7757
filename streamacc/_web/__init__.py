"""The HTTP edge: metrics, probes, the latest records, and the status page."""
