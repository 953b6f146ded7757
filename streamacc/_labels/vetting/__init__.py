"""Whether labels are what the config says. Those that are not would give wrong figures.

A `random` sample has the same `mix` of outputs as the examples that it was drawn from, and more
than one class. Reports of positives are not negative. Each is one of the `claims` that labels can
refute, and `advice` names the config that would fit. Late labels are vetted in `feeds`, and those
that come with their outputs in `traffic`.
"""
