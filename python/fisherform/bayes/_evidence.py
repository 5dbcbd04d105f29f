"""Bayesian learning on data: the stochastic complexity, predictions and model selection."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._model.network import Network
from .._model.tasks import Dataset
from .._support.arrays import Array, as_flags, frozen, require_type
from ..activations import Activation
from ._estimate import Estimate, jackknife, pooled, shaped_like
from ._model import Model, noise_variance, of_width
from ._priors import DEFAULT_PRIOR, Jeffreys, Positive, Prior
from ._tempering import Effort, temper


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """One model's posterior on n rows of data. All three criteria are on the scale of F(Xⁿ).

    `stochastic_complexity` is F(Xⁿ) = −log ∫ p(y | X, θ)·prior. `wbic` is the mean of −log p at the
    inverse temperature 1/log n. `bic` is −log p at its least, plus (d/2)·log n: half of the usual
    BIC. `samples` has a draw of the parameters in each row, with the share `weights`.
    """

    data: Dataset
    prior: Prior
    stochastic_complexity: Estimate
    wbic: Estimate
    samples: Array
    weights: Array
    _template: Network
    _means: Array  # as samples, but with output weights at their conditional mean

    @property
    def hidden_units(self) -> int:
        return self._template.hidden_units

    def network(self, sample: int) -> Network:
        """One draw, as a network."""
        return self._template.with_parameters(self.samples[sample])

    def predict(self, X: ArrayLike) -> Array:
        """The Bayes predictive mean at each row of X."""
        at = self._template.with_parameters
        terms = (
            share * at(theta)(X) for share, theta in zip(self.weights, self._means, strict=True)
        )
        return np.asarray(sum(terms))

    @cached_property
    def bic(self) -> float:
        """The likelihood is maximised over the prior's support, from the best of the draws."""
        from scipy.optimize import minimize

        data, net, n = self.data, self._template, len(self.data.X)
        scale = n / noise_variance(data)
        outputs = self.prior.output_bound if isinstance(self.prior, Jeffreys) else np.inf
        bounds = np.where(net.mask(w=False), self.prior.input_bound, outputs)

        def energy(theta: Array) -> float:
            return scale * data.loss(net.with_parameters(theta))

        def gradient(theta: Array) -> Array:
            return scale * data.gradient(net.with_parameters(theta))

        starts = [min(group[:100], key=energy) for group in np.array_split(self._means, 8)]
        box: Any = np.c_[-bounds, bounds]
        least = min(minimize(energy, start, jac=gradient, bounds=box).fun for start in starts)
        return float(_normaliser(data) + least + net.parameters.size / 2 * np.log(n))

    def __repr__(self) -> str:
        F = self.stochastic_complexity
        return f"Posterior(K={self.hidden_units}, {self.prior}, F={F.value:.2f} ± {F.stderr:.2f})"


@dataclass(frozen=True, repr=False)
class Selection:
    """The posterior of every candidate. Printing it gives a table of the three criteria."""

    candidates: tuple[Posterior, ...]

    @property
    def best(self) -> Posterior:
        """The candidate of least stochastic complexity."""
        return self.best_by("stochastic_complexity")

    def best_by(self, criterion: Literal["stochastic_complexity", "bic", "wbic"]) -> Posterior:
        if criterion not in ("stochastic_complexity", "bic", "wbic"):
            raise ValueError(
                f"criterion must be 'stochastic_complexity', 'bic' or 'wbic', not {criterion!r}"
            )
        return min(
            self.candidates,
            key=lambda c: c.bic if criterion == "bic" else getattr(c, criterion).value,
        )

    def __repr__(self) -> str:
        return f"Selection({len(self.candidates)} candidates, best={self.best!r})"

    def __str__(self) -> str:
        rows = [f"{'K':>3} {'F':>10} {'±':>5} {'WBIC':>10} {'BIC':>10}  prior"]
        for each in self.candidates:
            F, mark = each.stochastic_complexity, "  <- best" * (each is self.best)
            numbers = f"{F.value:10.2f} {F.stderr:5.2f} {each.wbic.value:10.2f} {each.bic:10.2f}"
            rows.append(f"{each.hidden_units:3} {numbers}  {each.prior}{mark}")
        return "\n".join(rows)


def _normaliser(data: Dataset) -> float:
    assert data.y is not None
    return float(data.y.size / 2 * np.log(2 * np.pi * noise_variance(data)))


def _like(data: Dataset, activation: Activation, bias: bool, output_bias: bool) -> Network:
    require_type("data", data, Dataset)
    if data.y is None:
        raise ValueError("this Dataset has no y, so it has no likelihood")
    outputs = data.y.shape[1:]
    return Network(
        np.zeros((1, data.X.shape[1])),
        np.zeros((*outputs, 1)),
        np.zeros(1) if as_flags("bias", bias, 0) else None,
        np.zeros(outputs or 1) if as_flags("output_bias", output_bias, 0) else None,
        activation,
    )


def _sample(model: Model, data: Dataset, prior: Prior, effort: Effort) -> Posterior:
    n = len(data.X)
    tempered = n / max(1.0, np.log(n))
    path = temper(model, n, effort, read_at=np.array([tempered]))
    if path.sizes[-1] < n:
        raise ValueError(
            f"rounding limits this model to {path.sizes[-1]:.2g} rows, not {n}: noise_variance is "
            "too small for the residuals, or there are too many hidden units for Jeffreys' prior"
        )
    complexities = path.free_energy[-1] + _normaliser(data)
    path.check_mixing(complexities.std())
    energies = path.readings[1, 0] * n / tempered + _normaliser(data)

    def weighted(free_energies: Array, values: Array) -> Array:
        return np.asarray(np.average(values, weights=np.exp(free_energies.min() - free_energies)))

    samples, scalar = frozen(path.sampler.parameters(True)), np.zeros(())
    shares = np.repeat(np.exp(complexities.min() - complexities), len(samples) // len(complexities))
    return Posterior(
        data,
        prior,
        shaped_like(scalar, *jackknife(pooled, complexities)),
        shaped_like(scalar, *jackknife(weighted, path.readings[0, 0], energies)),
        samples,
        frozen(shares / shares.sum()),
        model.centre,
        frozen(path.sampler.parameters(False)),
    )


def posterior(
    data: Dataset,
    hidden_units: int,
    prior: Prior = DEFAULT_PRIOR,
    seed: int = 0,
    *,
    activation: Activation = "erf",
    bias: bool = False,
    output_bias: bool = False,
    particles: int | None = None,
    replicates: int = 16,
    progress: bool = True,
) -> Posterior:
    """Sample the posterior of a network with this width, activation and kinds of bias.

    Jeffreys' prior takes I under `data.inputs`, or else under a Gaussian fitted to X.
    """
    model = of_width(_like(data, activation, bias, output_bias), hidden_units, data, prior)
    return _sample(model, data, prior, Effort(seed, particles, replicates, progress))


def stochastic_complexity(
    data: Dataset, hidden_units: int, prior: Prior = DEFAULT_PRIOR, seed: int = 0, **options: Any
) -> Estimate:
    """F(Xⁿ) = −log ∫ p(y | X, θ)·prior. `options` are the keywords of `posterior`."""
    return posterior(data, hidden_units, prior, seed, **options).stochastic_complexity


def select_model(
    data: Dataset,
    hidden_units: Iterable[int],
    prior: Prior | Iterable[Prior] = DEFAULT_PRIOR,
    seed: int = 0,
    **options: Any,
) -> Selection:
    """Compare every width under every prior. `options` are the keywords of `posterior`."""
    priors = [prior] if isinstance(prior, Positive | Jeffreys) else list(prior)
    widths = list(hidden_units) if isinstance(hidden_units, Iterable) else [hidden_units]
    pairs = [(k, each) for each in priors for k in widths]
    if not pairs:
        raise ValueError("hidden_units and prior must each offer at least one choice")
    for k, each in pairs:  # a bad choice is an error now, not after the others have run
        of_width(_like(data, options.get("activation", "erf"), False, False), k, data, each)
    return Selection(tuple(posterior(data, k, each, seed, **options) for k, each in pairs))
