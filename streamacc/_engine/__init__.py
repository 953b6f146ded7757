"""The two stages, free of I/O: `counting`, then `estimating`; and what drives them."""
