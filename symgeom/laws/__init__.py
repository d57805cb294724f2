"""Each quantity defined once, as a Gaussian mean, and the `Formula` that carries it."""
