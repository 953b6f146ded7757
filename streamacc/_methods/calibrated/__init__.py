"""`calibrated`: error rates that rest on true labels. benchmarks/README.md has the results.

A reference gives each pattern of outputs its chance of each class (`calibration`). Agreement finds
the classifiers that have changed since (`reference_check`), and those are judged by the others
(`noisy_channel`). That gives the `base_logits`. Fresh labels then correct them, and follow them
through time (`correction`, `learning`), for the domain (`fresh`) and for its `segments`. Last comes
`measuring`: an example with a label counts as what it is, and any other as its chances of each
class, and `ranking` shares the positives out among each classifier's scores, along its
`score_curves`. The `solver` takes many domains through these steps together.

Arrays over patterns are classes × patterns, which numpy reduces much faster than the transpose.
"""

from streamacc._methods.calibrated.solver import solve

__all__ = ["solve"]
