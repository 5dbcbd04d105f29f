"""The Gaussian posterior about given weights, with its evidence."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from .._model.network import Network
from .._model.tasks import Dataset
from .._support.arrays import (
    Array,
    Flags,
    Immutable,
    as_array,
    as_integer,
    as_mask,
    as_seed,
    frozen,
    require_type,
)
from .._support.errors import PrecisionWarning
from .._support.native import core
from .factors import Design, Factor, Gram, Orthogonal

# A Gram matrix loses this factor of the working precision, and QR its square root.
_WORST_FOR_GRAM, _WORST_FOR_QR = 1e7, 1e24


class ModeWarning(UserWarning):
    """The weights are far from a mode of the posterior, which Laplace's method takes them for."""


@dataclass(frozen=True)
class _Evidence:
    """The evidence in units of the prior's widths, as a function of ridge = precision·σ².

    It is concave in log precision and log σ², so it has at most one stationary point.
    """

    targets: int
    misfit: float  # ‖y − f‖²
    length: float  # ‖θ/widths‖²
    precision: float | None
    noise: float | None

    def ridge(self, spectrum: Array) -> float | None:
        """None if the evidence has no maximum."""
        from scipy.optimize import brentq

        if self.precision and self.noise:
            return self.precision * self.noise

        def slope(log_ridge: float) -> float:
            ridge = np.exp(log_ridge)
            fitted = (spectrum / (spectrum + ridge)).sum()
            left = self.targets - len(spectrum) + (ridge / (spectrum + ridge)).sum()
            if self.noise:
                return float(fitted * self.noise - ridge * self.length)
            if self.precision:
                return float(self.misfit * self.precision - left * ridge)
            return float(fitted * self.misfit - left * ridge * self.length)

        middle = np.log(spectrum.max() or 1.0)
        with np.errstate(over="ignore"):
            if not slope(middle - 200) > 0 > slope(middle + 200):
                return None
            return float(np.exp(brentq(slope, middle - 200, middle + 200, xtol=1e-14, maxiter=500)))

    def noise_at(self, ridge: float) -> float:
        if self.noise or self.precision:
            return self.noise or ridge / (self.precision or 1)
        return (self.misfit + ridge * self.length) / self.targets

    def why_no_maximum(self) -> str:
        if not self.precision and (self.noise or self.length == 0 or self.misfit > 0):
            return (
                "the evidence cannot choose a prior precision, because the weights or their "
                "gradients are zero: fit the network first, or pass a number as prior_precision"
            )
        return (
            "the evidence cannot choose a noise variance, because the network fits y exactly: "
            "give the Dataset a noise_variance"
        )


class Laplace(Immutable):
    """N(net.parameters, A⁻¹) with A = (rows/σ²)·F + prior precision. `laplace` makes one.

    `effective_parameters` is the number that the data determine: tr(I − A⁻¹·prior precision).
    `mode_distance` is the length of the Gauss–Newton step to the mode, in standard deviations.
    """

    net: Network
    data: Dataset
    free: Flags | None
    prior_precision: Any
    noise_variance: float
    log_evidence: float
    effective_parameters: float
    mode_distance: float
    _named: Network  # net, with the data's feature names if it has none
    _asked: Any
    _design: Design
    _factor: Factor
    _conditioning: float

    def __init__(
        self,
        net: Network,
        data: Dataset,
        prior_precision: ArrayLike | Literal["evidence"] = "evidence",
        free: ArrayLike | None = None,
    ) -> None:
        _require_likelihood(net, data)
        data = data._ordered(net.feature_names)
        rows, mask = len(data.X), as_mask(free)
        misfit, pull = 2 * rows * data.loss(net), rows * data.gradient(net)
        core.require_mask(net._core, mask)
        chosen = np.ones(net.parameters.size, np.bool_) if mask is None else mask
        given = _as_precision(prior_precision, chosen)
        widths = np.broadcast_to(1.0 if given is None else given, chosen.shape)[chosen] ** -0.5
        design, z = Design(net, data.X, chosen, widths), net.parameters[chosen] / widths
        targets, columns = design.shape
        evidence = _Evidence(
            targets, misfit, float(z @ z), None if given is None else 1.0, data.noise_variance
        )

        def conditioning(spectrum: Array, ridge: float) -> float:
            return float((spectrum[-1] + ridge) / (ridge + spectrum[0] * (targets >= columns)))

        source: Gram | Orthogonal = Gram(design, data)
        ridge = evidence.ridge(source.spectrum)
        if ridge and conditioning(source.spectrum, ridge) > _WORST_FOR_GRAM:
            source = Orthogonal(design)
            ridge = evidence.ridge(source.spectrum)
        if not ridge:
            raise ValueError(evidence.why_no_maximum())
        factor, noise = source.factor(ridge), evidence.noise_at(ridge)

        occam = np.log(np.abs(factor.upper.diagonal()) / np.sqrt(ridge)).sum()
        energy = (misfit + ridge * evidence.length) / (2 * noise)
        slope = pull[chosen] * widths + ridge * z
        self._set(
            net=net,
            data=data,
            free=mask,
            prior_precision=ridge / noise if given is None else given,
            noise_variance=noise,
            log_evidence=float(-energy - targets / 2 * np.log(2 * np.pi * noise) - occam),
            effective_parameters=float((source.spectrum / (source.spectrum + ridge)).sum()),
            mode_distance=float(np.sqrt(factor.quadratic(slope[:, None])[0] / noise)),
            _named=net._permuted(
                list(range(net.input_size)), net.feature_names or data.feature_names
            ),
            _asked="evidence" if given is None else given,
            _design=design,
            _factor=factor,
            _conditioning=conditioning(source.spectrum, ridge),
        )

    @overload
    def predict(self, X: ArrayLike, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: ArrayLike, return_std: Literal[True]) -> tuple[Array, Array]: ...
    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """f at each row of X, and on request √(∇fᵀA⁻¹∇f) in the same shape.

        That leaves out the noise: a new y has the variance std² + noise_variance.
        """
        mean = self._named(X)
        if not return_std:
            return mean
        samples, shape = self._named._samples(X)
        leverage = self._factor.leverage(samples) if len(samples) else np.empty(0)
        return mean, np.sqrt(self.noise_variance * np.maximum(leverage, 0)).reshape(shape)[()]

    def sample(self, count: int, seed: int = 0) -> Array:
        """Draws of `net.parameters`, one to a row."""
        count, theta = as_integer("count", count, least=1), self.net.parameters
        core.require_memory("the samples", count, theta.size, 32, "draw fewer at a time")
        steps = self._factor.draw(count, np.random.default_rng(as_seed(seed))).T
        steps *= np.sqrt(self.noise_variance) * self._design.widths
        draws = np.tile(theta, (count, 1))
        draws[:, self._design.free] += steps
        return draws

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.net, self.data, self._asked, self.free)

    def __repr__(self) -> str:
        prior = "varied" if np.ndim(self.prior_precision) else f"{self.prior_precision:.4g}"
        return (
            f"Laplace(log_evidence={self.log_evidence:.2f}, prior_precision={prior}, "
            f"noise_variance={self.noise_variance:.4g})"
        )


def laplace(
    net: Network,
    data: Dataset,
    prior_precision: ArrayLike | Literal["evidence"] = "evidence",
    *,
    free: ArrayLike | None = None,
) -> Laplace:
    """Error bars and evidence for `net`, as fitted to `data`, under a zero-mean Gaussian prior.

    `prior_precision` is a number, one for each parameter, or "evidence" for the number that
    maximises the evidence. So is the noise variance chosen, if `data` gives none. The weights stay
    as they are, and a `ModeWarning` says if they are far from a mode. Parameters outside the mask
    `free` count as known.
    """
    fit = Laplace(net, data, prior_precision, free)
    # The prior that the evidence picks moves the mode of a least-squares fit by √effective.
    if fit.mode_distance**2 > 2 * fit.effective_parameters + 4:
        warnings.warn(
            f"the weights are far from a mode: a Gauss–Newton step would move them by "
            f"{fit.mode_distance:.3g} standard deviations, and raise the log posterior by "
            f"{fit.mode_distance**2 / 2:.3g}. Train for longer, with the weight decay that this "
            "prior implies",
            ModeWarning,
            stacklevel=2,
        )
    if fit._conditioning > _WORST_FOR_QR:
        warnings.warn(
            f"the posterior precision has a condition number of {fit._conditioning:.0e}, so "
            "rounding may dominate the evidence and the error bars: standardise the data, or "
            "raise prior_precision or noise_variance",
            PrecisionWarning,
            stacklevel=2,
        )
    return fit


def _require_likelihood(net: Network, data: Dataset) -> None:
    require_type("net", net, Network)
    require_type("data", data, Dataset)
    if data.y is None:
        raise ValueError("this Dataset has no y, so it has no likelihood: pass the targets too")
    if data.noise_variance == 0:
        raise ValueError(
            "the Dataset's noise_variance is 0, but the likelihood divides by it: give a positive "
            "one, or None to choose it by the evidence"
        )


def _as_precision(value: Any, free: Flags) -> float | Array | None:
    if isinstance(value, str):
        if value != "evidence":
            raise ValueError(f"prior_precision must be 'evidence' or numbers, not {value!r}")
        return None
    precision = as_array("prior_precision", value, 0, 1)
    if precision.ndim and len(precision) != free.size:
        raise ValueError(
            f"prior_precision has length {len(precision)}, but the network has {free.size} "
            "parameters: pass one number, or one for each"
        )
    used = np.broadcast_to(precision, free.shape)[free]
    if (bad := used[~((used > 0) & (used < np.inf))]).size:
        raise ValueError(f"prior_precision must be finite and positive, not {bad[0]:g}")
    return frozen(precision.copy()) if precision.ndim else float(precision)
