"""Expressions as terminal text, LaTeX and Python."""
