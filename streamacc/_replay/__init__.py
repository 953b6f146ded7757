"""Both stages in one thread, for `run --input` and the demo."""
