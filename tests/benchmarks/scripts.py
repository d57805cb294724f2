"""The few lines of NumPy and SciPy that people write in place of symgeom."""

import math

import numpy as np
from scipy import integrate, optimize, special

NODES, WEIGHTS = special.roots_hermitenorm(100)
WEIGHTS /= WEIGHTS.sum()
# So many evaluations of φ at a time stay in the cache.
_CHUNK = 40_000
_HALF_ROOT, _PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)


def mish(u):
    """With one exponential, which is several times quicker than tanh(softplus(u))."""
    e = np.exp(u)
    e *= e + 2
    return u * e / (e + 2)


def by_quad(f):
    """E[f(z)], for an f that uses `math`."""
    total = integrate.quad(lambda z: f(z) * math.exp(-z * z / 2), -9, 9, epsabs=1e-13, epsrel=1e-12)[0]
    return total / math.sqrt(2 * math.pi)


def by_hermite(f):
    """E[f(z)], along the last axis of f's result."""
    return f(NODES) @ WEIGHTS


def hermite_means(f, q, m):
    """E[f(u, m)] at every point."""
    chunks = _chunks(len(NODES), np.sqrt(q), m)
    return np.concatenate([f(s * NODES, shift) @ WEIGHTS for s, shift in chunks])


def hermite_kernels(phi, q1, q2, c):
    """E[φ(u)φ(v)] at every point."""
    values = []
    for s1, along, across in _chunks(len(NODES) ** 2, np.sqrt(q1), np.sqrt(q2) * c, np.sqrt(q2 * (1 - c * c))):
        inner = phi((along * NODES)[:, :, None] + (across * NODES)[:, None, :]) @ WEIGHTS
        values.append((phi(s1 * NODES) * inner) @ WEIGHTS)
    return np.concatenate(values)


def _chunks(cost, *arrays):
    columns, size = np.array(np.broadcast_arrays(*arrays))[..., None], _CHUNK // cost
    return (columns[:, start : start + size] for start in range(0, columns.shape[1], size))


def tanh_distance(w, b, is_adaptive):
    """The fixed distance between two inputs."""
    mean, tanh = (by_quad, math.tanh) if is_adaptive else (by_hermite, np.tanh)

    def kernel(c):
        along, across = s * c, s * math.sqrt(1 - c * c)
        if is_adaptive:
            return mean(lambda z: tanh(s * z) * mean(lambda e: tanh(along * z + across * e)))
        return mean(lambda z: tanh(s * z) * mean(lambda e: tanh(along * z[:, None] + across * e)))

    q = optimize.brentq(lambda q: w * mean(lambda z: tanh(math.sqrt(q) * z) ** 2) + b - q, 1e-9, w + b)
    s = math.sqrt(q)
    if w * mean(lambda z: (1 - tanh(s * z) ** 2) ** 2) <= 1 or w * kernel(1 - 1e-6) + b >= q * (1 - 1e-6):
        return 0
    return 2 * q * (1 - optimize.brentq(lambda c: (w * kernel(c) + b) / q - c, 0, 1 - 1e-6)) / w


def edge(name, b):
    """The fixed variance at the edge of chaos, in a bracket that is known to hold it."""
    square, slope_square = {
        "tanh": (lambda s: lambda z: math.tanh(s * z) ** 2, lambda s: lambda z: (1 - math.tanh(s * z) ** 2) ** 2),
        "silu": (
            lambda s: lambda z: (s * z / (1 + math.exp(-s * z))) ** 2,
            lambda s: lambda z: ((gate := 1 / (1 + math.exp(-s * z))) * (1 + s * z * (1 - gate))) ** 2,
        ),
        "gelu": (
            lambda s: lambda z: (s * z * math.erfc(-s * z * _HALF_ROOT) / 2) ** 2,
            lambda s: lambda z: (math.erfc(-(u := s * z) * _HALF_ROOT) / 2 + u * math.exp(-u * u / 2) * _PEAK) ** 2,
        ),
    }[name]
    return optimize.brentq(lambda q: by_quad(square(q**0.5)) / by_quad(slope_square(q**0.5)) + b - q, 0.01, 10)


def tanh_network(w, b, width, depth, rng):
    """Two inputs, and a curve's tangent and acceleration, through one network with weight matrices."""
    vectors = rng.normal(size=(width, 4))
    for _ in range(depth):
        u, v, tangent, bend = (rng.standard_normal((width, width)) @ vectors * math.sqrt(w / width)).T
        bias = rng.normal(0, math.sqrt(b), width)
        value = np.tanh(u + bias)
        slope = 1 - value**2
        vectors = np.array([value, np.tanh(v + bias), slope * tangent, slope * (bend - 2 * value * tangent**2)]).T
    return vectors
