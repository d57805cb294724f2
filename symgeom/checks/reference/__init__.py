"""The value of a definition by mpmath quadrature of the user's own expression.

The calculus says where to split an integral, and nothing else. Which branch of a kink applies is decided anew at every
node, deltas come from smoothing the jumps that one-sided limits find, and derivatives are differences.
"""
