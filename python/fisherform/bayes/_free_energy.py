"""The Kullback distance H, the free energy F₀ and the generalisation error G."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._model.network import Network
from .._model.tasks import TeacherStudent
from .._support.arrays import Array, as_array, require_type
from ..activations import Activation
from ._estimate import Estimate, jackknife, pooled, shaped_like
from ._model import Model, noise_variance, students_of
from ._priors import DEFAULT_PRIOR, Prior
from ._tempering import Effort, temper

# The relative accuracy of H in the sampler. It shows only where F₀ grows like n.
_QUADRATURE_ERROR = 1e-6


def kullback_distance(task: TeacherStudent, net: Network) -> float:
    """H = E‖f − f₀‖²/(2σ²), where σ² is the task's `noise_variance`."""
    require_type("task", task, TeacherStudent)
    return task.loss(net) / noise_variance(task)


def as_sample_sizes(sample_sizes: ArrayLike) -> Array:
    sizes = as_array("sample_sizes", sample_sizes, 0, 1)
    if sizes.size == 0 or not (np.isfinite(sizes) & (sizes >= 0)).all():
        raise ValueError("sample_sizes must hold at least one size, all finite and non-negative")
    return sizes


def _read(model: Model, sizes: Array, effort: Effort) -> Array:
    path = temper(model, sizes.max(), effort, read_at=sizes)
    if np.isnan(path.readings).any():
        path.warn_of_limit("the values at larger n")
    path.check_mixing(path.free_energy[-1].std())
    return path.readings


def free_energy(
    task: TeacherStudent,
    hidden_units: int,
    sample_sizes: ArrayLike,
    prior: Prior = DEFAULT_PRIOR,
    seed: int = 0,
    *,
    activation: Activation | None = None,
    particles: int | None = None,
    replicates: int = 16,
    progress: bool = True,
) -> Estimate:
    """F₀(n) = −log ∫ exp(−nH)·prior, for a teacher inside or outside the model.

    Sizes beyond the precision limit give NaN and a `PrecisionWarning`.
    """
    model, sizes = students_of(task, hidden_units, prior, activation), as_sample_sizes(sample_sizes)
    readings = _read(model, sizes.ravel(), Effort(seed, particles, replicates, progress))
    value, stderr = jackknife(pooled, readings[0])
    return shaped_like(sizes, value, np.hypot(stderr, _QUADRATURE_ERROR * value))


def generalization_error(
    task: TeacherStudent,
    hidden_units: int,
    sample_sizes: ArrayLike,
    prior: Prior = DEFAULT_PRIOR,
    seed: int = 0,
    *,
    activation: Activation | None = None,
    particles: int | None = None,
    replicates: int = 16,
    progress: bool = True,
) -> Estimate:
    """G(n) ≈ F₀(n + 1) − F₀(n), which tends to λ/n for a teacher inside the model."""
    model, sizes = students_of(task, hidden_units, prior, activation), as_sample_sizes(sample_sizes)
    n = sizes.ravel()
    points = np.concatenate([n, n + 0.5, n + 1])
    readings = _read(model, points, Effort(seed, particles, replicates, progress))
    (before, _, after), (_, energy, _) = readings.reshape(2, 3, len(n), -1)
    # The difference cancels for large n, where the slope at the midpoint is good to 1/(12n²).
    steps = np.where(n[:, None] < 1000, after - before, energy / (n[:, None] + 0.5))

    def mean(before: Array, steps: Array) -> Array:
        return np.asarray(np.average(steps, -1, np.exp(pooled(before)[:, None] - before)))

    value, stderr = jackknife(mean, before, steps)
    return shaped_like(sizes, value, np.hypot(stderr, _QUADRATURE_ERROR * value))
