"""Understanding a record: its shape, its names, its time and its outputs."""
