"""Eq. 82: in the chaotic phase, any two inputs end up at the same distance D̄."""

import symgeom as sg

print(sg.derive("normal_cdf").xi)

[edge] = sg.edge_of_chaos("normal_cdf", bias_var=0.1)
print(f"At bias_var = 0.1, chaos begins at weight_var = {edge.weight_var:.6f}.")
print(sg.MeanField("normal_cdf", weight_var=60, bias_var=0.1).fixed_point(digits=30))

report = sg.verify("normal_cdf", weight_var=60, bias_var=0.1)
print(report)
assert all(check.status == "pass" for check in report.checks)
