"""A simulated stream whose truth is known, to show what streamacc can and cannot see."""
