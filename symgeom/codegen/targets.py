"""The libraries for which code can be written."""

import keyword
from collections.abc import Collection

from symgeom.errors import ArgumentError

_SYNONYMS = {"np": "numpy", "scipy": "numpy", "pytorch": "torch", "jnp": "jax", "mp": "mpmath"}


def target_name(spelling: str, known: Collection[str]) -> str:
    name = str(spelling).strip().lower()
    if (name := _SYNONYMS.get(name, name)) not in known:
        raise ArgumentError(f"unknown target {spelling!r}; code can be written for {', '.join(known)}")
    return name


def function_name(name: str, taken: Collection[str] = ()) -> str:
    """A user's name for an exported function."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ArgumentError(f"{name!r} cannot name a Python function: use letters, digits and underscores")
    if name in taken:
        raise ArgumentError(f"the exported code needs the name {name!r} itself; choose another")
    return name
