"""How far a network is from the paper's three kinds of singularity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._support.arrays import Array, frozen, require_type
from .network import Network


class Nearest(NamedTuple):
    """The units, counted from 0, and ‖J_i − J_j‖, ‖J_i + J_j‖ or ‖w_i‖."""

    units: tuple[int, ...]
    distance: float


@dataclass(frozen=True, eq=False)
class Singularities:
    """h1 = ½‖J_i − J_j‖² and h2 = ½‖J_i + J_j‖² for all pairs, and the nearest singularities.

    A hidden bias counts as one more entry of J_i. With one unit, `overlap` and `opposite` are None.
    """

    h1: Array
    h2: Array
    overlap: Nearest | None
    opposite: Nearest | None
    elimination: Nearest

    def __repr__(self) -> str:
        nearest = {name: getattr(self, name) for name in ("overlap", "opposite", "elimination")}
        parts = (
            f"{name}: {found.distance:.3g} at {found.units}"
            for name, found in nearest.items()
            if found
        )
        return f"Singularities({', '.join(parts)})"


def _nearest_pair(index: Array) -> Nearest | None:
    if len(index) == 1:
        return None
    off_diagonal = index.copy()
    np.fill_diagonal(off_diagonal, np.inf)
    i, j = divmod(int(off_diagonal.argmin()), len(index))
    return Nearest((i, j), float(np.sqrt(2 * index[i, j])))


def singularities(net: Network) -> Singularities:
    """The distances of `net` from the overlap, opposite and elimination singularities."""
    require_type("net", net, Network)
    h1, h2 = net._core.pair_indices()
    sizes = np.linalg.norm(np.atleast_2d(net.w), axis=0)
    elimination = Nearest((int(sizes.argmin()),), float(sizes.min()))
    return Singularities(frozen(h1), frozen(h2), _nearest_pair(h1), _nearest_pair(h2), elimination)
