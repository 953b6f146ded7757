"""The pipeline for examples that are all at hand, as in files and arrays: no time, no panes."""
