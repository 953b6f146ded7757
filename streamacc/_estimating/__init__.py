"""The second stage: the owner of a domain sums its window and estimates from it."""
