"""Recognises the function between a PyTorch model's layers, however it was written."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._support.arrays import Array
from ..activations import (
    Activation,
    Custom,
    LeakyReLU,
    Polynomial,
    _scaled_softplus,
    _tanh_gelu,
    _values,
    names,
)
from .torch_graph import RESHAPES, Trace, load_torch, operation

# Out to 1e12, which tells ReLU from one that is clipped.
_SIZES = np.concatenate([np.geomspace(1e-3, 64, 150), np.geomspace(100, 1e12, 11)])
_GRID = np.concatenate([[-1.0, 0.0], -_SIZES, _SIZES])
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda a, b: b - a,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
    "neg": operator.neg,
}


def recognise(
    trace: Trace, start: Any, end: Any, units: int, given: Activation | None
) -> Activation | None:
    """The activation that leads from the node `start` to the node `end`, in every unit."""
    z = np.repeat(_GRID[:, None], units, axis=1)
    try:
        found = trace.evaluate(end, {start: load_torch().tensor(z)}).double().numpy()
    except (RuntimeError, TypeError, IndexError):  # it is no function of those values alone
        return None
    if found.shape != z.shape or not np.allclose(found, found[:, :1], 1e-12, 1e-12, True):
        return None
    values = found[:, 0]
    if given is not None:
        near = np.abs(_GRID) <= 64  # a custom function need not be finite further out
        return given if _agree(_values(given, _GRID[near]), values[near]) else None
    candidates = _candidates(trace, start, end, values)
    with np.errstate(all="ignore"):
        return next((each for each in candidates if _agree(_values(each, _GRID), values)), None)


def _agree(ours: Array, theirs: Array) -> bool:
    """To the rounding of a float32 constant, such as √2."""
    return np.allclose(ours, theirs, rtol=2e-8, atol=2e-8)


def _candidates(trace: Trace, start: Any, end: Any, values: Array) -> Iterator[Activation]:
    slope, at_zero = -float(values[0]), float(values[1])
    yield from names()
    if math.isfinite(slope):
        yield LeakyReLU(slope)
    yield Custom(_tanh_gelu)
    if at_zero > 0 and math.isfinite(at_zero):
        beta = float(f"{math.log(2) / at_zero:.14g}")
        yield Custom(partial(_scaled_softplus, beta=beta))
    try:
        polynomial = _polynomial(trace, end, {start: np.polynomial.Polynomial([0, 1])})
        yield Polynomial(polynomial.coef)
    except (KeyError, TypeError, ValueError):
        return


def _polynomial(trace: Trace, node: Any, known: dict[Any, Any]) -> Any:
    """Repeats the arithmetic on a polynomial in z. Any other operation is a KeyError."""
    if isinstance(node, int | float):
        return node
    if node not in trace.nodes:
        return float(trace.evaluate(node, {}).ravel()[0])
    if node not in known:
        if operation(node) in RESHAPES:
            return _polynomial(trace, node.args[0], known)
        function: Any = _ARITHMETIC[operation(node)]
        known[node] = function(*(_polynomial(trace, operand, known) for operand in node.args))
    return known[node]
