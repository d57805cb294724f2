"""Verdicts: formulas against independent quadrature, and the paper against both."""
