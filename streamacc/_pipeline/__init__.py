"""The path of a record, free of I/O: `reading`, `joining`, `counting`, then `owning`."""
