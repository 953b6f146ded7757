"""Every source becomes a batch of examples, whose outputs are decoded into cells."""
