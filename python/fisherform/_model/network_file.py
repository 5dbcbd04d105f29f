"""The .json and .npz files that describe a network and its input, as in docs/files.md."""

from __future__ import annotations

import io
import json
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from .._support.arrays import Array
from .._support.files import archive_in, replacing
from ..activations import Activation, Custom, LeakyReLU, Polynomial
from .inputs import Gaussian, GaussianMixture

_Network = TypeVar("_Network")
_Inputs = Gaussian | GaussianMixture | None

_WEIGHTS = ("J", "w", "bias", "output_bias")
_INPUTS = ("cov", "mean", "mixture_weights")
_KEYS = (*_WEIGHTS, *_INPUTS, "activation", "slope", "coefficients", "feature_names")
# The key that holds an activation's parameters: the name that it goes with, and the class.
_PARAMETERS: dict[str, tuple[str, Callable[[Any], Activation]]] = {
    "slope": ("leaky_relu", LeakyReLU),
    "coefficients": ("polynomial", Polynomial),
}


def write(path: str | os.PathLike[str], net: Any, inputs: _Inputs) -> None:
    fields = _activation_fields(net.activation) | {key: getattr(net, key) for key in _WEIGHTS}
    fields["feature_names"] = net.feature_names
    if inputs is not None:
        inputs = inputs._ordered(net.feature_names)
        fields |= _input_fields(inputs, net.input_size)
        fields["feature_names"] = net.feature_names or inputs.feature_names
    arrays: dict[str, Any] = {k: np.asarray(v) for k, v in fields.items() if v is not None}
    with replacing(path) as file:
        if _is_npz(path):
            np.savez(file, **arrays)
        else:
            lines = (f'  "{key}": {json.dumps(array.tolist())}' for key, array in arrays.items())
            file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _is_npz(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".npz"


def _activation_fields(activation: Activation) -> dict[str, Any]:
    if isinstance(activation, Custom):
        raise ValueError(
            f"a network file holds no code, so it cannot hold {activation!r}: pickle the network, "
            "or save net.parameters"
        )
    for key, (name, _) in _PARAMETERS.items():
        if hasattr(activation, key):
            return {"activation": name, key: getattr(activation, key)}
    return {"activation": activation}


def _input_fields(inputs: Gaussian | GaussianMixture, n: int) -> dict[str, Any]:
    if inputs._size not in (None, n):
        raise ValueError(f"inputs has dimension {inputs._size}, but the network has {n} inputs")
    if isinstance(inputs, Gaussian):
        return {"cov": inputs.cov, "mean": inputs.mean}
    parts = inputs.components
    dimensions = max(part.cov.ndim for part in parts)

    def widened(cov: Array) -> Array:  # the components share one array, and so one form
        if cov.ndim == dimensions:
            return cov
        return np.diag(np.full(n, cov)) if dimensions == 2 else np.full(n, cov)

    means = [np.full(n, 0.0 if part.mean is None else part.mean) for part in parts]
    return {
        "mixture_weights": inputs.weights,
        "cov": [widened(part.cov) for part in parts],
        "mean": means if any(part.mean is not None for part in parts) else None,
    }


def read(file: BinaryIO, name: str, build: Callable[..., _Network]) -> tuple[_Network, _Inputs]:
    """`build` takes the arguments of Network. A pipe has no suffix, so the contents decide too."""
    contents = file.read()
    if _is_npz(name) or contents.startswith(b"PK"):
        fields = archive_in(io.BytesIO(contents), name)
    else:
        try:
            fields = json.loads(contents, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{name} is not valid JSON: {error}") from None
    try:
        return _interpret(fields, build)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears {count} times")
    return dict(pairs)


def _interpret(fields: Any, build: Callable[..., _Network]) -> tuple[_Network, _Inputs]:
    if not isinstance(fields, dict):
        raise ValueError("it must hold one object with the keys J and w")
    if str(fields.get("format")) == "fisherform-run":
        raise ValueError("it holds a run, not a network: use Run.load(path).final")
    # A misspelt "bias" or "mean" must not silently give the matrix of another model.
    if unknown := [key for key in fields if key not in _KEYS]:
        raise ValueError(f"unknown key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
    if missing := [key for key in ("J", "w") if key not in fields]:
        raise ValueError(f"it lacks {' and '.join(missing)}")
    names = fields.get("feature_names")
    net = build(*map(fields.get, _WEIGHTS), _activation(fields), feature_names=names)
    cov, mean, shares = map(fields.get, _INPUTS)
    if cov is None:
        if mean is not None or shares is not None:
            raise ValueError("it lacks cov, which mean and mixture_weights need")
        return net, None
    if shares is None:
        return net, Gaussian(cov, mean, feature_names=names)
    return net, _mixture(shares, cov, mean, names)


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


def _mixture(shares: Any, covs: Any, means: Any, names: Any) -> GaussianMixture:
    try:
        components = list(zip(covs, [None] * len(covs) if means is None else means, strict=True))
    except (TypeError, ValueError):
        raise ValueError("with mixture_weights, cov and mean need one entry for each") from None
    return GaussianMixture(shares, [Gaussian(*part, feature_names=names) for part in components])
