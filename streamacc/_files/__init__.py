"""The file edge: reads configs and tables, and writes sheets."""
