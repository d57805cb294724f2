"""Copy this file and change PHI: it derives the laws, checks them, and says how to initialise a network."""

import symgeom as sg

PHI = "x*Phi(x) + 0.1*erf(x)"

laws = sg.derive(PHI)
print(laws)

report = sg.verify(laws)
print(report)
assert report.passed

for point in sg.edge_of_chaos(laws, bias_var=0.3):
    print(f"weights: std {point.gain:.6f}/sqrt(fan_in); biases: std {point.bias_std:.6f}; stable: {point.stable}")
