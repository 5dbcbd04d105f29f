"""The model of width 0: each output is its bias, or else zero. Its integrals are closed forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support.arrays import Array
from ._priors import Positive, Prior


class Constant:
    """An energy is −log likelihood, less its normaliser. `precision` is 1/σ², tempered or not."""

    def __init__(self, y: Array, prior: Prior, output_bias: bool) -> None:
        self.rows, self.prior = len(y), prior
        y = y.reshape(self.rows, -1)
        self.means = y.mean(axis=0) if output_bias else np.empty(0)
        self.scatter = float(((y - self.means if output_bias else y) ** 2).sum())

    def posterior(self, precision: float) -> Any:
        """The biases' distribution, from SciPy."""
        from scipy.stats import norm, truncnorm

        pull = self.rows * precision
        if isinstance(self.prior, Positive):
            total = pull + self.prior.output_scale**-2
            return norm(self.means * pull / total, total**-0.5)
        ends = (np.array([[-1], [1]]) * self.prior.output_bound - self.means) * pull**0.5
        return truncnorm(*ends, self.means, pull**-0.5)

    def energy(self, biases: Array, precision: float) -> float:
        return precision * float(self.scatter + self.rows * ((biases - self.means) ** 2).sum()) / 2

    def mean_energy(self, precision: float) -> float:
        biases = self.posterior(precision)
        return (
            self.energy(biases.mean(), precision)
            + precision * self.rows * float(biases.var().sum()) / 2
        )

    def least_energy(self, precision: float) -> float:
        bound = np.inf if isinstance(self.prior, Positive) else self.prior.output_bound
        return self.energy(np.clip(self.means, -bound, bound), precision)

    def free_energy(self, precision: float) -> float:
        """By Bayes' rule at one point: evidence = likelihood × prior / posterior."""
        biases = self.posterior(precision)
        point = biases.median()
        if isinstance(self.prior, Positive):
            scale = self.prior.output_scale
            log_prior = -((point / scale) ** 2 + np.log(2 * np.pi * scale**2)) / 2
        else:
            log_prior = -np.log(2 * self.prior.output_bound)
        return self.energy(point, precision) + float((biases.logpdf(point) - log_prior).sum())
