"""Reads PyTorch and scikit-learn models through their attributes, without importing either."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._support.arrays import Array, as_array

_SUPPORTED = ["Linear", "Tanh", "Linear"]


def _is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


def torch_weights(model: Any) -> tuple[Any, Any, Any, Any]:
    """J, w, bias and output_bias. One output gives a vector w."""
    if not hasattr(model, "modules"):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    layers = [layer for layer in model.modules() if not list(layer.children())]
    layers = [layer for layer in layers if not _is_a(layer, "Identity")]
    names = [type(layer).__name__ for layer in layers]
    if names != _SUPPORTED:
        foreign = ", ".join(name for name in names if name not in _SUPPORTED)
        cause = f"unsupported layer {foreign}" if foreign else "unsupported arrangement of layers"
        raise ValueError(
            f"{cause}: the model must be Linear, Tanh, Linear, but is {', '.join(names)}"
        )
    first, _, second = layers
    _require_sequential(model, layers)
    w = as_array("w", second.weight, 2)
    return first.weight, w[0] if len(w) == 1 else w, first.bias, second.bias


def _require_sequential(model: Any, layers: list[Any]) -> None:
    """A module's own `forward` may do anything, so try it on a few inputs."""
    first, activation, second = layers
    probe = first.weight.new_tensor(np.random.default_rng(0).normal(size=(8, first.in_features)))
    if not model(probe).flatten().equal(second(activation(first(probe))).flatten()):
        raise ValueError(
            f"the forward method of {type(model).__name__} is not just Linear, Tanh, Linear"
        )


def sklearn_weights(model: Any) -> tuple[Any, Any, Any, Any]:
    """J, w, bias and output_bias. One output gives a vector w."""
    if not _is_a(model, "MLPRegressor"):
        raise TypeError(f"model must be an MLPRegressor, not {type(model).__name__}")
    if model.activation != "tanh":
        raise ValueError(f"unsupported activation {model.activation!r}: fit with activation='tanh'")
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
    return model.coefs_[0].T, w[0] if len(w) == 1 else w, *model.intercepts_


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
