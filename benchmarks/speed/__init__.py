"""Speed and memory on a real broker, each beside its reference in the same run."""
