"""Lemma 1 of Guo, Li and Lu (2022): two erf units Ji and Jj under x ~ N(0, Σ).

B = Σ⁻¹ + Ji·Jiᵀ and A = (B + Jj·Jjᵀ)⁻¹, but Σ is never inverted and may be singular.
`cov` is a matrix, its diagonal, a scalar or a zero-mean `Gaussian`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._model.inputs import Gaussian
from ._support.arrays import Array, as_array
from ._support.labels import in_order, labels_of
from ._support.native import core

__all__ = ["a_det", "a_logdet", "a_matrix", "b_det", "b_inverse", "b_logdet", "q1", "q2", "q3"]


def _pair(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> Any:
    first, second = (np.atleast_1d(as_array(*unit, 0, 1)) for unit in (("Ji", Ji), ("Jj", Jj)))
    gaussian = cov if isinstance(cov, Gaussian) else Gaussian(cov)
    names = labels_of(Ji) or labels_of(Jj)
    second = in_order("Jj", second, labels_of(Jj), names)
    return core.Lemma(first, second, gaussian._ordered(names)._component(first.size))


def b_inverse(Ji: ArrayLike, cov: ArrayLike | Gaussian) -> Array:
    """B⁻¹, by one Sherman–Morrison update of Σ (eq. 20)."""
    return np.asarray(_pair(Ji, Ji, cov).b_inverse())


def a_matrix(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> Array:
    """A, by two Sherman–Morrison updates of Σ (eq. 17, corrected)."""
    return np.asarray(_pair(Ji, Jj, cov).a_matrix())


def b_logdet(Ji: ArrayLike, cov: ArrayLike | Gaussian) -> float:
    """log|B|, which stays in range for any n. It is +inf for a singular Σ."""
    return float(_pair(Ji, Ji, cov).b_logdet())


def a_logdet(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> float:
    """log|A|, which stays in range for any n. It is -inf for a singular Σ."""
    return float(_pair(Ji, Jj, cov).a_logdet())


def b_det(Ji: ArrayLike, cov: ArrayLike | Gaussian) -> float:
    """|B| = (1 + JiᵀΣJi)/|Σ|."""
    return float(np.exp(b_logdet(Ji, cov)))


def a_det(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> float:
    """|A| (eq. 18)."""
    return float(np.exp(a_logdet(Ji, Jj, cov)))


def q1(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> Array:
    """E[∇φ(Ji·x) ∇φ(Jj·x)ᵀ], an (n, n) matrix (eq. 14)."""
    return np.asarray(_pair(Ji, Jj, cov).q1())


def q2(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> Array:
    """E[∇φ(Ji·x) φ(Jj·x)], an (n,) vector that is not symmetric in the two units (eq. 15)."""
    return np.asarray(_pair(Ji, Jj, cov).q2())


def q3(Ji: ArrayLike, Jj: ArrayLike, cov: ArrayLike | Gaussian) -> float:
    """E[φ(Ji·x) φ(Jj·x)] (eq. 16)."""
    return float(_pair(Ji, Jj, cov).q3())
