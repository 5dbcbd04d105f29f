"""Reads PyTorch and scikit-learn models through their attributes, without importing either."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._support.arrays import Array, as_array
from ..activations import Activation, Custom, LeakyReLU, _resolve, _scaled_softplus, _tanh_gelu

_Arguments = tuple[Any, Any, Any, Any, Activation]


def _is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


def _leaky(slope: float) -> Activation:
    is_default = [slope] == _resolve("leaky_relu")[1].parameters()
    return "leaky_relu" if is_default else LeakyReLU(slope)


def _prelu(layer: Any) -> Activation:
    slopes = np.unique(as_array("the slope of PReLU", layer.weight, 0, 1))
    if len(slopes) > 1:
        raise ValueError("unsupported layer PReLU with a slope for each unit: they must share one")
    return _leaky(float(slopes[0]))


def _softplus(layer: Any) -> Activation:
    """PyTorch switches to z where beta·z passes the threshold: a jump of 2e-9 at the default."""
    if layer.threshold < 20:
        raise ValueError(
            f"unsupported layer Softplus with threshold={layer.threshold:g}, where it jumps: "
            "use a threshold of 20 or more"
        )
    return "softplus" if layer.beta == 1 else Custom(partial(_scaled_softplus, beta=layer.beta))


_TORCH: dict[str, Callable[[Any], Activation]] = {
    "Tanh": lambda _: "tanh",
    "ReLU": lambda _: "relu",
    "LeakyReLU": lambda layer: _leaky(layer.negative_slope),
    "PReLU": _prelu,
    "GELU": lambda layer: "gelu" if layer.approximate == "none" else Custom(_tanh_gelu),
    "Sigmoid": lambda _: "sigmoid",
    "Softplus": _softplus,
    "SiLU": lambda _: "silu",
}


def torch_network(model: Any) -> _Arguments:
    """J, w, bias, output_bias and the activation. One output gives a vector w."""
    if not hasattr(model, "modules"):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    layers = [layer for layer in model.modules() if not list(layer.children())]
    layers = [layer for layer in layers if not _is_a(layer, "Identity")]
    names = [type(layer).__name__ for layer in layers]
    if names not in [["Linear", "Linear"], *(["Linear", name, "Linear"] for name in _TORCH)]:
        foreign = ", ".join(name for name in names if name != "Linear" and name not in _TORCH)
        cause = f"unsupported layer {foreign}" if foreign else "unsupported arrangement of layers"
        raise ValueError(
            f"{cause}: the model is {', '.join(names)}, but must be two Linear layers around one "
            f"of {', '.join(_TORCH)} or Identity. For another activation, pass the weights and "
            "ff.activations.Custom(function) to Network"
        )
    first, *between, second = layers
    activation = _TORCH[names[1]](between[0]) if between else "identity"
    J, w = as_array("J", first.weight, 2), as_array("w", second.weight, 2)
    _require_sequential(model, layers, float(np.abs(J).max()) or 1.0)
    return J, w[0] if len(w) == 1 else w, first.bias, second.bias, activation


def _require_sequential(model: Any, layers: list[Any], weight: float) -> None:
    """A module's own `forward` may do anything, so try it, on both sides of any unit's kink."""
    rows = np.random.default_rng(0).normal(size=(16, layers[0].in_features))
    rows *= np.geomspace(0.1, 1000, len(rows))[:, None] / weight
    expected = probe = layers[0].weight.new_tensor(np.concatenate([rows, -rows]))
    for layer in layers:
        expected = layer(expected)
    found, expected = (as_array("f", y.flatten(), 1) for y in (model(probe), expected))
    if not np.array_equal(found, expected, equal_nan=True):
        names = ", ".join(type(layer).__name__ for layer in layers)
        raise ValueError(f"the forward method of {type(model).__name__} is not just {names}")


def sklearn_network(model: Any) -> _Arguments:
    """J, w, bias, output_bias and the activation. One output gives a vector w."""
    if not _is_a(model, "MLPRegressor"):
        raise TypeError(f"model must be an MLPRegressor, not {type(model).__name__}")
    if not hasattr(model, "coefs_"):
        raise ValueError("the MLPRegressor is not fitted: call fit first")
    if len(model.coefs_) != 2:
        raise ValueError(
            f"the MLPRegressor has {len(model.coefs_) - 1} hidden layers, but must have one"
        )
    if model.out_activation_ != "identity":
        raise ValueError(
            f"unsupported output activation {model.out_activation_!r}: use the squared error"
        )
    w = model.coefs_[1].T
    bias, output_bias = model.intercepts_
    activation = "sigmoid" if model.activation == "logistic" else model.activation
    return model.coefs_[0].T, w[0] if len(w) == 1 else w, bias, output_bias, activation


def sklearn_mixture(model: Any) -> tuple[Array, list[tuple[Array, Array]]]:
    """The weights, and each component's covariance and mean."""
    if not hasattr(model, "covariance_type"):
        raise TypeError(f"model must be a scikit-learn GaussianMixture, not {type(model).__name__}")
    if not hasattr(model, "covariances_"):
        raise ValueError("the GaussianMixture is not fitted: call fit first")
    # "full", "diag" and "spherical" hold a matrix, a diagonal or a scalar for each component.
    tied = model.covariance_type == "tied"
    covariances = [model.covariances_] * len(model.means_) if tied else model.covariances_
    return model.weights_, list(zip(covariances, model.means_, strict=True))
