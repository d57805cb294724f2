"""Activations to order: the constants that meet some conditions, and the initialisation of a deep network."""
