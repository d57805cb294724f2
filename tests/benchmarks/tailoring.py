"""`tailor` against the dks package."""

import sys

from timing import Race, first

import symgeom as sg

DEPTH = 50
# What each method asks of one layer, at q = 1. The targets are the defaults of both packages.
_BOTH = ["E[phi(u)^2] - 1", "E[u*phi(u)*phi'(u)] - 1"]
CONDITIONS = {
    "dks": [*_BOTH, "E[phi(u)]", f"E[phi'(u)^2] - 1.5^(1/{DEPTH})"],
    "tat": [*_BOTH, "E[phi'(u)^2] - 1", f"E[phi''(u)^2] - 0.3/{DEPTH}"],
}


def tailor(options):
    sys.path.append(options.dks)
    from dks.base.activation_transform import _get_activations_params as constants_by_dks

    def by_dks(name, method):
        limits = {"max_slope_func": lambda slope: slope**DEPTH, "max_curv_func": lambda bend: bend * DEPTH}
        return constants_by_dks([name], method.upper(), **limits)[name]

    by_dks("erf", "dks")  # It loads its nodes once.
    for name, method in [
        ("tanh", "dks"),
        ("softplus", "dks"),
        ("selu", "dks"),
        ("swish", "dks"),
        ("tanh", "tat"),
        ("softplus", "tat"),
        ("swish", "tat"),
    ]:
        text = name.replace("swish", "silu")
        ours, found = first(lambda: sg.tailor(text, method, depth=DEPTH).constants)
        theirs, other = first(lambda: by_dks(name, method))
        both = first(lambda: [_miss(text, method, constants) for constants in (found, other)])[1]
        yield Race(f"{text} by {method.upper()}", ours, theirs, 2, *both)


def _miss(name, method, constants):
    """The most by which a condition fails."""
    a, b, d, s = (float(constants[key]) for key in ("input_scale", "input_shift", "output_shift", "output_scale"))
    laws = sg.derive(f"({s!r})*({name}(({a!r})*x + ({b!r})) + ({d!r}))")
    return max(abs(float(laws.formula(text).evalf(3, q=1))) for text in CONDITIONS[method])
