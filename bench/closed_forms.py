"""The same closed form in vectorised NumPy and in jitted JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .problems import Array

jax.config.update("jax_enable_x64", True)


def _pieces(xp: Any, J: Any, w: Any, cov: Any) -> tuple[Any, ...]:
    """Block (i, j) is gain·Σ + s_i·uᵀ + s_j·vᵀ. `mixed` is F[J_i, w_j], as (i, input, j)."""
    s = J @ cov
    c = s @ J.T
    a = 1 + xp.diagonal(c)
    determinant = a[:, None] * a - c * c
    root = xp.sqrt(determinant)
    m11 = (2 / np.pi) / root
    gain = w[:, None] * w * m11
    scale = (gain / determinant)[:, :, None]
    u = scale * (c[:, :, None] * s - a[:, None] * s[:, None])
    mixed = (w[:, None] * m11)[:, None] * (s.T - (c / a[:, None])[:, None] * s[:, :, None])
    return s, gain, u, u.transpose(1, 0, 2), mixed, (2 / np.pi) * xp.arctan2(c, root)


def numpy_fim(J: Array, w: Array, cov: Array, by_products: bool) -> Array:
    """Writes into the result, by broadcasting or by a batch of matrix products."""
    k, n = J.shape
    s, gain, u, v, mixed, q3 = _pieces(np, J, w, cov)
    F = np.empty((k * n + k, k * n + k), J.dtype)
    first = F[: k * n, : k * n].reshape(k, n, k, n)
    if by_products:
        left = np.stack(np.broadcast_arrays(s[:, None], s), axis=3)
        np.matmul(left, np.stack([u, v], axis=2), out=first.transpose(0, 2, 1, 3))
        for i in range(k):
            first[i] += cov[:, None] * gain[i, :, None]
    else:
        np.multiply(gain[:, None, :, None], cov[:, None], out=first)
        first += s[:, :, None, None] * u[:, None]
        first += s.T[:, :, None] * v[:, None]
    F[: k * n, k * n :] = mixed.reshape(k * n, k)
    F[k * n :, : k * n] = F[: k * n, k * n :].T
    F[k * n :, k * n :] = q3
    return F


@jax.jit
def jax_fim(J: Any, w: Any, cov: Any) -> Any:
    k, n = J.shape
    s, gain, u, v, mixed, q3 = _pieces(jnp, J, w, cov)
    first = gain[:, None, :, None] * cov[:, None]
    first += s[:, :, None, None] * u[:, None] + s.T[:, :, None] * v[:, None]
    mixed = mixed.reshape(k * n, k)
    return jnp.block([[first.reshape(k * n, k * n), mixed], [mixed.T, q3]])


@jax.jit
def jax_solve(J: Any, w: Any, cov: Any, g: Any, damping: float) -> Any:
    matrix = jax_fim(J, w, cov) + damping * jnp.eye(len(g))
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), g)
