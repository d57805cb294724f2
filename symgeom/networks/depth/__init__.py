"""Activity, distance, metric and curvature, carried through the layers."""
