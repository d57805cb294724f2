"""Eq. 18: the activity after one layer, for the paper's activation Φ. It holds as printed."""

import symgeom as sg

print(sg.derive("normal_cdf").chi0)

report = sg.verify("normal_cdf", claims={"chi0": "acos(-sigma_A^2/(1 + sigma_A^2))/(2*pi)"})
print(report)
assert report.passed
