"""The NNGP and NTK of a data set."""
