"""The local learning coefficient at a finite sample size, by Hamiltonian Monte Carlo."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._model.network import Network
from .._model.tasks import Dataset, Task, TeacherStudent
from .._operator.fisher import Fisher
from .._support.arrays import Array, as_integer, as_number, as_positive, as_seed, require_type
from .._support.errors import PrecisionWarning
from .._support.native import core
from .._support.progress import progress_bar
from ..activations import _warning_once
from ._estimate import Estimate
from ._model import noise_variance
from ._tempering import MixingWarning

_CHAINS, _MOST_PARAMETERS, _MOST_LEAPS = 16, 1000, 400
_WARM_UP = (10, 15, 25, 40)  # draws between updates of the metric
_BATCH, _LEAST_DRAWS = 50, 200


class _Chains:
    """The chains and their tuning. A position is δ = θ − θ₀ = z·W."""

    def __init__(
        self, task: Task, net: Network, gain: float, localization: float, seed: int
    ) -> None:
        self.net, self.gain, self.localization = net, gain, localization
        self.sampler = core.Hamiltonian(task._core, net._core, gain, localization, seed)
        self.fisher = Fisher(net, task if isinstance(task, Dataset) else task.inputs)
        self.delta = np.zeros((_CHAINS, net.parameters.size))
        self.step, self.reach, self.gradients = 0.5, 1.0, 0.0
        self.shape_to(self.delta[:1])
        # (H + localization)⁻¹·localization, for the Gauss–Newton H at the centre.
        self.prior_share = localization * self.W.T @ self.W

    def shape_to(self, offsets: Array) -> None:
        """The metric is the mean curvature, which no direction of the target is narrower than."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PrecisionWarning)  # any metric gives the right answer
            at = self.fisher.with_parameters
            mean = sum(at(self.net.parameters + row).dense() for row in offsets) / len(offsets)
        values, vectors = np.linalg.eigh(self.gain * mean)
        self.stiffness = np.maximum(values, 1e-15 * values[-1]) + self.localization
        self.W = np.ascontiguousarray(vectors.T / np.sqrt(self.stiffness)[:, None])

    def run(self, count: int) -> tuple[Array, Array, Array, Array]:
        """z, ∂U/∂z, the energy and the Hamiltonian's error, each as (chains, count, …)."""
        leaps = int(np.clip(np.ceil(3.5 * self.reach / self.step), 2, _MOST_LEAPS))
        starts = self.delta @ self.W.T * self.stiffness
        z, slope, energy, error = (
            part.reshape(_CHAINS, count, *part.shape[1:])
            for part in self.sampler.run(self.W, starts, self.step, leaps, count)
        )
        self.delta = z[:, -1] @ self.W
        self.gradients += _CHAINS * count * (leaps + 1) / 2
        return z, slope, energy, error

    def warm_up(self) -> Iterator[None]:
        for window, count in enumerate(_WARM_UP):
            seen = []
            for _ in range(count):
                z, _, _, error = self.run(1)
                accepted = np.exp(-np.maximum(error, 0)).mean()
                self.step *= np.exp(2 * (accepted - 0.9) / (1 + window))
                seen.append(z[:, 0] @ self.W)
                yield
            offsets = np.concatenate(seen[count // 2 :])
            if window + 1 < len(_WARM_UP):
                self.shape_to(offsets[:: len(offsets) // 32 + 1])
            self.reach = max(1.0, float((offsets @ self.W.T * self.stiffness).std(axis=0).max()))

    def controls(self, z: Array, slope: Array, groups: Array) -> Array:
        """Functions of mean zero: E[∂U/∂δ·v(δ)] = E[div v] for any field v.

        With v = H(H + localization)⁻¹δ that is twice the energy where the loss is quadratic. With
        δ on one layer, it follows the energy where that is a power of δ.
        """
        delta, gradient = z @ self.W, (slope * self.stiffness) @ self.W
        by_layer = (delta * gradient - 1) @ groups
        at_centre = ((delta @ self.prior_share) * gradient).sum(-1) - np.trace(self.prior_share)
        on_average = (z * slope - 1) @ (self.localization / self.stiffness)
        return np.dstack([by_layer, at_centre, on_average])


def _controlled(energy: Array, controls: Array) -> Array:
    """Each chain's mean energy, less the controls' share as the other chains measure it."""
    both = np.dstack([controls, energy])
    centred = both - both.mean(axis=(0, 1))
    products = centred.transpose(0, 2, 1) @ centred
    means = []
    for own, mean in zip(products, both.mean(axis=1), strict=True):
        others = products.sum(axis=0) - own
        shares = np.linalg.lstsq(others[:-1, :-1], others[:-1, -1], rcond=1e-12)[0]
        means.append(mean[-1] - mean[:-1] @ shares)
    return np.array(means)


def _disagreement(values: Array) -> float:
    """Split R̂: the spread of all draws over that within half a chain."""
    halves = values.reshape(2 * _CHAINS, -1)
    within = halves.var(axis=1).mean()
    return float(np.sqrt(halves.var() / within)) if within > 0 else 1.0


@_warning_once()
def llc(
    task: TeacherStudent | Dataset,
    net: Network,
    sample_size: float,
    localization: float = 100.0,
    seed: int = 0,
    progress: bool = True,
    *,
    draws: int | None = None,
) -> Estimate:
    """nβ·(E[L] − L(net)), under exp(−nβL − localization·‖θ − θ_net‖²/2), with β = 1/log n.

    That is devinterp's local learning coefficient, where n is `sample_size` and L = loss/σ² is the
    mean negative log-likelihood. Each of 16 chains makes `draws` draws. By default they stop at a
    standard error of 0.005, or after a fixed amount of work.
    """
    require_type("task", task, TeacherStudent, Dataset)
    require_type("net", net, Network)
    task = task._ordered(net.feature_names)
    task.loss(net)  # the cause of a task that does not suit the network
    n, localization = (
        as_number("sample_size", sample_size),
        as_positive("localization", localization),
    )
    if not 3 <= n < np.inf:
        raise ValueError(
            f"sample_size must be finite and at least 3, so that 1/log n is below 1, not {n:g}"
        )
    if (size := net.parameters.size) > _MOST_PARAMETERS:
        raise ValueError(f"net has {size} parameters, but llc takes at most {_MOST_PARAMETERS}")
    wanted = None if draws is None else as_integer("draws", draws, _BATCH)
    chains = _Chains(task, net, n / np.log(n) / noise_variance(task), localization, as_seed(seed))
    if chains.sampler.rounding() > 1:
        raise ValueError(
            f"rounding in the loss swamps the posterior at sample_size {n:g}: it must be at "
            f"least {chains.sampler.rounding():.0e} times smaller, or noise_variance larger"
        )
    first = net.mask(w=False)
    groups, budget = np.column_stack([first, ~first]).astype(float), _affordable(task, net)
    batches: list[tuple[Array, ...]] = []
    with progress_bar("sampling", 1.0, progress) as bar:
        for _ in chains.warm_up():
            bar.update(0.2 / sum(_WARM_UP))
        while True:
            made = sum(len(batch[0][0]) for batch in batches)
            z, slope, energy, error = chains.run(_BATCH)
            distance = ((z * z) / chains.stiffness).sum(axis=-1)
            batches.append((energy, chains.controls(z, slope, groups), distance, error))
            made += _BATCH
            done = made / wanted if wanted else min(made / _LEAST_DRAWS, chains.gradients / budget)
            bar.update(0.2 + 0.8 * min(done, 1) - bar.n)
            # Stopping is tried only as the draws double, so that luck seldom decides it.
            if done >= 1 or (not wanted and made >= _LEAST_DRAWS and len(batches).bit_count() == 1):
                energy, controls, distance, error = (
                    np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True)
                )
                means = _controlled(energy, controls)
                stderr = float(means.std(ddof=1) / np.sqrt(_CHAINS))
                spread = max(_disagreement(energy), _disagreement(distance))
                if done >= 1 or (stderr < 0.005 and spread < 1.02):
                    break
    estimate = Estimate(float(means.mean()), float(np.hypot(stderr, chains.sampler.rounding())))
    _check(estimate, spread, error)
    return estimate


def _affordable(task: Task, net: Network) -> float:
    """The number of gradients in about 20 s of one core."""
    size, k = net.parameters.size, net.hidden_units
    if isinstance(task, Dataset):
        loss = len(task.X) * (0.3 * size + 10 * k)
    else:
        plain = net.bias is None and (net._traits.kinked or net.activation == "erf")
        loss = k * (k + task.teacher.hidden_units + 16) * (10 if plain else 100)
    return 2e10 / (2000 + 0.5 * size**2 + loss)


def _check(estimate: Estimate, spread: float, error: Any) -> None:
    lost = np.isinf(error).mean()
    if spread > 1.1 or lost > 0.1:
        symptom = (
            f"its chains disagree (R̂ = {spread:.2f})"
            if spread > 1.1
            else f"{lost:.0%} of its trajectories diverged"
        )
        message = (
            f"the sampler has not mixed: {symptom}. Pass more draws, a larger localization or a "
            "smaller sample_size"
        )
        warnings.warn(message, MixingWarning, stacklevel=4)
    if estimate.value < -4 * estimate.stderr:
        message = "the coefficient is negative, because net is not at a minimum of the loss"
        warnings.warn(message, stacklevel=4)
