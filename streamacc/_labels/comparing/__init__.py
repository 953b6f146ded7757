"""Challengers against a champion, and segments against a baseline, by true labels."""
