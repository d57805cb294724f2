"""The SymPy symbols in which every formula is written."""

from sympy import Symbol

x = Symbol("x", real=True)
x1 = Symbol("x1", real=True)
x2 = Symbol("x2", real=True)
u = Symbol("u", real=True)
v = Symbol("v", real=True)

q = Symbol("q", positive=True)
q1 = Symbol("q1", positive=True)
q2 = Symbol("q2", positive=True)
c = Symbol("c", real=True)

weight_var = Symbol("weight_var", positive=True)
bias_var = Symbol("bias_var", nonnegative=True)
activity = Symbol("activity", positive=True)
overlap = Symbol("overlap", real=True)
distance = Symbol("distance", nonnegative=True)

ARGUMENTS = {s.name: s for s in (weight_var, bias_var, activity, overlap, distance, q, q1, q2, c)}


def parameter(name: str) -> Symbol:
    """The symbol of an activation's parameter."""
    return Symbol(name, real=True)
