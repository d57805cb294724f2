"""Expressions as terminal text and LaTeX, and pages made of them."""
