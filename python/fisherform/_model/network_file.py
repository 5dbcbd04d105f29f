"""The .json and .npz files that describe a network and its input, as in docs/files.md."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._support.files import read_archive
from ..activations import Activation, LeakyReLU, Polynomial
from .inputs import Gaussian, GaussianMixture
from .network import Network

_REQUIRED = ("J", "w", "cov")
_OPTIONAL = (
    "mean",
    "bias",
    "output_bias",
    "activation",
    "slope",
    "coefficients",
    "mixture_weights",
)
# The key that holds an activation's parameters: the name that it goes with, and the class.
_PARAMETERS: dict[str, tuple[str, Callable[[Any], Activation]]] = {
    "slope": ("leaky_relu", LeakyReLU),
    "coefficients": ("polynomial", Polynomial),
}


def read_network(path: Path) -> tuple[Network, Gaussian | GaussianMixture]:
    fields = read_archive(path) if path.suffix.lower() == ".npz" else _read_json(path)
    try:
        return _interpret(fields)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears {count} times")
    return dict(pairs)


def _interpret(fields: Any) -> tuple[Network, Gaussian | GaussianMixture]:
    if not isinstance(fields, dict):
        raise ValueError("it must hold one object with the keys J, w and cov")
    # A misspelt "bias" or "mean" must not silently give the matrix of another model.
    if unknown := [key for key in fields if key not in _REQUIRED + _OPTIONAL]:
        known = ", ".join(_REQUIRED + _OPTIONAL)
        raise ValueError(f"unknown key {unknown[0]!r}; the keys are {known}")
    if missing := [key for key in _REQUIRED if key not in fields]:
        raise ValueError(f"it lacks {' and '.join(missing)}")
    cov, mean, shares = fields["cov"], fields.get("mean"), fields.get("mixture_weights")
    biases = fields.get("bias"), fields.get("output_bias")
    net = Network(fields["J"], fields["w"], *biases, _activation(fields))
    return net, Gaussian(cov, mean) if shares is None else _mixture(shares, cov, mean)


def _activation(fields: dict[str, Any]) -> Activation:
    name = "erf" if fields.get("activation") is None else str(fields["activation"]).strip().lower()
    activation: Activation = name
    for key, (owner, kind) in _PARAMETERS.items():
        if fields.get(key) is not None:
            if name != owner:
                raise ValueError(f"{key} needs the activation {owner!r}, not {name!r}")
            activation = kind(fields[key])
    if activation == "polynomial":
        raise ValueError("a polynomial needs the key coefficients, with the lowest power first")
    if activation == "custom":
        raise ValueError("a file holds no code: use ff.activations.Custom from Python")
    return activation


def _mixture(shares: Any, covs: Any, means: Any) -> GaussianMixture:
    try:
        components = list(zip(covs, [None] * len(covs) if means is None else means, strict=True))
    except (TypeError, ValueError):
        raise ValueError("with mixture_weights, cov and mean need one entry for each") from None
    return GaussianMixture(shares, [Gaussian(cov, mean) for cov, mean in components])
