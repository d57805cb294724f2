"""Derive, compile and verify the mean-field laws of a deep random network, for any activation.

Names are imported on first use, so that `symgeom --help` does not wait for SymPy, nor `symgeom derive` for SciPy.
"""

import importlib
from typing import TYPE_CHECKING, Any

from symgeom.errors import AccuracyError, ArgumentError, ReadingError, SymgeomError, UndefinedError

if TYPE_CHECKING:
    from symgeom import plot, symbols
    from symgeom.activation.reading.catalogue import CATALOGUE
    from symgeom.checks.audit import audit
    from symgeom.checks.verifier import verify
    from symgeom.design.initialize import initialize
    from symgeom.design.solve import solve
    from symgeom.design.tailor import tailor
    from symgeom.laws.formula import Formula
    from symgeom.laws.laws import Laws, derive, expect
    from symgeom.networks.blocks import Dense, Dropout, LayerNorm, Residual, RMSNorm, Serial
    from symgeom.networks.fixed.edge import critical_curve, edge_of_chaos
    from symgeom.networks.mean_field import MeanField
    from symgeom.networks.recursions import recursions
    from symgeom.networks.simulation.ensemble import simulate

__version__ = "0.3.0"
__all__ = [
    "CATALOGUE",
    "AccuracyError",
    "ArgumentError",
    "Dense",
    "Dropout",
    "Formula",
    "Laws",
    "LayerNorm",
    "MeanField",
    "RMSNorm",
    "ReadingError",
    "Residual",
    "Serial",
    "SymgeomError",
    "UndefinedError",
    "audit",
    "critical_curve",
    "derive",
    "edge_of_chaos",
    "expect",
    "initialize",
    "plot",
    "recursions",
    "simulate",
    "solve",
    "symbols",
    "tailor",
    "verify",
]

_HOMES = {
    "CATALOGUE": "activation.reading.catalogue",
    **dict.fromkeys(["Dense", "Dropout", "LayerNorm", "RMSNorm", "Residual", "Serial"], "networks.blocks"),
    "Formula": "laws.formula",
    "Laws": "laws.laws",
    "MeanField": "networks.mean_field",
    "audit": "checks.audit",
    "critical_curve": "networks.fixed.edge",
    "derive": "laws.laws",
    "edge_of_chaos": "networks.fixed.edge",
    "expect": "laws.laws",
    **{name: f"design.{name}" for name in ("initialize", "solve", "tailor")},
    "recursions": "networks.recursions",
    "simulate": "networks.simulation.ensemble",
    "verify": "checks.verifier",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'symgeom' has no attribute {name!r}")
    module = importlib.import_module(f"symgeom.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
