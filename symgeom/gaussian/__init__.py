"""Gaussian expectations by rule: from a distribution to an expression."""
