"""Eq. 42: the gain of the metric. As printed in the arXiv text, it has a factor σ_A² too many."""

import symgeom as sg

chi1 = sg.derive("normal_cdf").chi1
print(chi1)

printed = sg.verify("normal_cdf", claims={"chi1": "sigma^2/(2*pi) * sigma_A^2/sqrt(1 + 2*sigma_A^2)"})
derived = sg.verify("normal_cdf", claims={"chi1": chi1.expr})
print("As printed:", printed, "As derived:", derived, sep="\n")
assert derived.passed and not printed.passed
