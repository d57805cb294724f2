"""Eq. 79: the overlap law. As printed in the arXiv text, it has the wrong denominator and the wrong activity."""

import symgeom as sg

psi = sg.derive("normal_cdf").psi
print(psi)

output = "(acos(-q/(1 + q))/(2*pi))"  # The paper's A^t.
variance = f"(sigma^2*{output} + sigma_b^2)"
as_printed = f"acos(-(C*{output}*sigma^2 + sigma_b^2)/({variance}*sqrt(1 + {variance})))/(2*pi*{output})"

printed = sg.verify("normal_cdf", claims={"psi": as_printed})
derived = sg.verify("normal_cdf", claims={"psi": psi.expr})
print("As printed:", printed, "As derived:", derived, sep="\n")
assert derived.passed and not printed.passed
