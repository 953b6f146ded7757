"""The Bayesian methods: one model of flipped labels, one Gibbs sampler, three priors on rates."""
