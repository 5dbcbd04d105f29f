"""The dense matrix of every activation against the memory floor, and ReLU's against JAX."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import fisherform as ff

from .measure import best_of, duration, error, ratio, table
from .problems import Array, normal, weights

jax.config.update("jax_enable_x64", True)
SIZES = [(1024, 4), (64, 64)]
LENGTHS = [1, 10]
ROUNDS = 3


@jax.jit
def jax_relu_fim(J: Any, w: Any, cov: Any) -> Any:
    """The arc-cosine kernel and its derivatives.

    With t_i = ΣJ_i/σ_i and the angle θ, E[1(h_i > 0) 1(h_j > 0) xxᵀ] is
    ((π − θ)Σ + (t_i t_jᵀ + t_j t_iᵀ − cos θ (t_i t_iᵀ + t_j t_jᵀ))/sin θ)/2π.
    """
    k, n = J.shape
    s = J @ cov
    sigma = jnp.sqrt(jnp.sum(s * J, axis=1))
    t = s / sigma[:, None]
    cos = jnp.where(jnp.eye(k, dtype=bool), 1, jnp.clip(t @ J.T / sigma, -1, 1))
    sin, wedge = jnp.sqrt(1 - cos * cos), np.pi - jnp.arccos(cos)
    gain = w[:, None] * w / (2 * np.pi)
    u = jnp.where(sin > 0, gain / sin, 0)[:, :, None] * (t - cos[:, :, None] * t[:, None])
    first = (gain * wedge)[:, None, :, None] * cov[:, None]
    first += t[:, :, None, None] * u[:, None]
    first += t.T[:, :, None] * u.transpose(1, 0, 2)[:, None]
    mixed = wedge[:, None] * t.T + sin[:, None] * t[:, :, None]
    mixed = (mixed * w[:, None, None] * sigma / (2 * np.pi)).reshape(k * n, k)
    second = sigma[:, None] * sigma * (sin + wedge * cos) / (2 * np.pi)
    return jnp.block([[first.reshape(k * n, k * n), mixed], [mixed.T, second]])


def dense(J: Array, w: Array, cov: Array, bias: Array | None, activation: str) -> Array:
    return ff.Fisher(ff.Network(J, w, bias, None, activation), ff.Gaussian(cov)).dense()


def over_the_floor(k: int, n: int, rounds: int) -> Iterator[list[str]]:
    J, w, cov = weights(k, n)
    J /= np.linalg.norm(J, axis=1, keepdims=True)
    for name in ff.activations.names():
        cells = []
        for bias in (None, normal(k)):
            size = J.size + k + (0 if bias is None else k)
            floor, *times = best_of(
                partial(np.full, (size, size), 1.0),
                *(partial(dense, length * J, w, cov, bias, name) for length in LENGTHS),
                rounds=rounds,
                rest=0.02,
            )
            cells += [f"{seconds / floor:.2f}" for seconds in times]
        yield [name, *cells]


def beside_jax(k: int, n: int, rounds: int) -> list[str]:
    model = weights(k, n)
    on_device, job = jax.device_put(model), partial(dense, *model, None, "relu")
    ours, in_jax = best_of(job, lambda: jax_relu_fim(*on_device).block_until_ready(), rounds=rounds)
    difference = error(jax_relu_fim(*on_device), job())
    return [f"{k}, {n}", duration(ours), duration(in_jax), ratio(in_jax / ours), difference]


def main(rounds: int = ROUNDS) -> None:
    columns = [f"‖J_i‖ = {length}{kind}" for kind in ("", ", biases") for length in LENGTHS]
    for k, n in SIZES:
        title = f"Dense matrix ÷ `np.full`, k = {k}, n = {n}"
        table(title, " | ".join(["Activation", *columns]), over_the_floor(k, n, rounds))
    header = "k, n | Ours | JAX | JAX ÷ ours | Difference"
    table("ReLU beside the arc-cosine form", header, (beside_jax(*size, rounds) for size in SIZES))
