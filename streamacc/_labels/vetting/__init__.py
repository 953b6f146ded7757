"""Whether labels are what the config says. Those that are not would give wrong figures.

A `random` sample has the same `mix` of outputs as the examples that it was drawn from, and more
than one class. `reports` of positives are not negative, and do not end in a `cliff` at a threshold.
Labels may refute such `claims`, and then `advice` names the config that would fit.

Late labels are vetted in `feeds`, against the remembered `examples`. Those that come with their
outputs are vetted against the `traffic`. An audit chooses its own, so only its `blanks` are vetted.
"""
