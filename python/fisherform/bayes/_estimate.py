"""Values with standard errors, from independent replicates."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._support.arrays import Array, frozen
from .._support.estimate import Estimate as Estimate


def shaped_like(argument: Array, value: Array, stderr: Array) -> Estimate:
    if argument.ndim == 0:
        return Estimate(value.item(), stderr.item())
    return Estimate(frozen(value.reshape(argument.shape)), frozen(stderr.reshape(argument.shape)))


def pooled(free_energies: Array) -> Array:
    """Each replicate's exp(−F) is unbiased, so that is what is averaged over the last axis."""
    least = free_energies.min(axis=-1)
    return np.asarray(least - np.log(np.exp(least[..., None] - free_energies).mean(axis=-1)))


def jackknife(statistic: Callable[..., Array], *samples: Array) -> tuple[Array, Array]:
    """A statistic of arrays whose last axis runs over replicates, and its standard error."""
    count = samples[0].shape[-1]
    without = np.array(
        [statistic(*(np.delete(sample, r, axis=-1) for sample in samples)) for r in range(count)]
    )
    return statistic(*samples), np.sqrt((count - 1) * without.var(axis=0))
