"""A function of PyTorch, JAX or NumPy arrays as an exact expression. No framework is imported that is not in use."""
