"""The page on which people label examples, one at a time."""
