"""What examples are counted into: all that any estimator ever sees of them."""
