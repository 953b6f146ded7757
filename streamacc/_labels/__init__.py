"""True labels of every origin: which to ask for, how they are kept, and what they measure."""
