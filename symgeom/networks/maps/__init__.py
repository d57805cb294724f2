"""Each part of a network as one map on one state. Depth, fixed points and Gram matrices compose these maps."""
