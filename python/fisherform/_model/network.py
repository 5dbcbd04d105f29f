"""The one-hidden-layer network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import (
    Array,
    Flags,
    Immutable,
    as_array,
    as_flags,
    as_optional_vector,
    frozen,
    require_type,
)
from .._support.native import core
from . import adapters


class Network(Immutable):
    """f(x) = w·φ(J·x + bias) + output_bias, with k hidden units, n inputs and N outputs.

    J is (k, n). w is (k,), or (N, k) for several outputs. `activation` is "erf", the paper's
    φ(z) = erf(z/√2), or "tanh". `parameters` is J row by row, bias, w row by row, output_bias.
    """

    J: Array
    w: Array
    bias: Array | None
    output_bias: Array | None
    activation: str
    parameters: Array
    _core: Any

    def __init__(
        self,
        J: ArrayLike,
        w: ArrayLike,
        bias: ArrayLike | None = None,
        output_bias: ArrayLike | None = None,
        activation: str = "erf",
    ) -> None:
        require_type("activation", activation, str)
        first, second = as_array("J", J, 2), np.atleast_1d(as_array("w", w, 0, 1, 2))
        biases = as_optional_vector("bias", bias), as_optional_vector("output_bias", output_bias)
        compiled = core.Network(
            first, np.atleast_2d(second), core.Activation.named(activation), *biases
        )
        self._adopt(compiled, first.shape, second.shape, bias is not None, activation)

    def _adopt(
        self,
        compiled: Any,
        J_shape: tuple[int, ...],
        w_shape: tuple[int, ...],
        has_bias: bool,
        activation: str,
    ) -> None:
        theta = frozen(compiled.parameters())
        k, n = J_shape
        second = k * (n + has_bias)
        end = second + k * (w_shape[0] if len(w_shape) == 2 else 1)
        self._set(
            _core=compiled,
            parameters=theta,
            activation=activation,
            J=theta[: k * n].reshape(J_shape),
            bias=theta[k * n : second] if has_bias else None,
            w=theta[second:end].reshape(w_shape),
            output_bias=theta[end:] if end < theta.size else None,
        )

    @classmethod
    def from_torch(cls, model: Any) -> Network:
        """Copy a PyTorch model whose layers are Linear, Tanh, Linear."""
        return cls(*adapters.torch_weights(model), activation="tanh")

    @classmethod
    def from_sklearn(cls, model: Any) -> Network:
        """Copy a fitted scikit-learn MLPRegressor with one tanh layer."""
        return cls(*adapters.sklearn_weights(model), activation="tanh")

    @property
    def hidden_units(self) -> int:
        return int(self.J.shape[0])

    @property
    def input_size(self) -> int:
        return int(self.J.shape[1])

    @property
    def output_size(self) -> int:
        return self.w.size // self.hidden_units

    def with_parameters(self, theta: ArrayLike) -> Network:
        """A network of the same shape and activation with other parameters."""
        network = object.__new__(type(self))
        compiled = self._core.with_parameters(as_array("theta", theta, 1))
        network._adopt(compiled, self.J.shape, self.w.shape, self.bias is not None, self.activation)
        return network

    def mask(
        self,
        J: ArrayLike = True,
        w: ArrayLike = True,
        bias: ArrayLike | None = None,
        output_bias: ArrayLike | None = None,
    ) -> Flags:
        """A boolean mask over `parameters` for `free=`, true where a parameter may move.

        Each argument is one flag, a flag for each hidden unit (each output, for `output_bias`),
        or a flag for each entry. By default a bias is free if any weight into its unit is.
        """
        k, outputs = self.hidden_units, self.output_size
        flags = as_flags("J", J, 0, 1, 2)
        first = _spread("J", flags[:, None] if flags.ndim == 1 else flags, self.J.shape)
        second = _spread("w", w, (outputs, k))
        parts: list[Any] = [first.ravel()]
        if self.bias is not None:
            parts.append(first.any(axis=1) if bias is None else _spread("bias", bias, (k,)))
        parts.append(second.ravel())
        if self.output_bias is not None:
            parts.append(
                second.any(axis=1)
                if output_bias is None
                else _spread("output_bias", output_bias, (outputs,))
            )
        return np.concatenate(parts)

    def __call__(self, X: ArrayLike) -> Array:
        """f at each row of X: (samples,), or (samples, N) if w is a matrix."""
        samples, shape = self._samples(X)
        values: Array = self._core.evaluate(samples).reshape(shape)[()]
        return values

    def jacobian(self, X: ArrayLike) -> Array:
        """∇f at each row of X: (samples, P), or (samples, N, P) if w is a matrix."""
        samples, shape = self._samples(X)
        gradients: Array = self._core.jacobian(samples).reshape(*shape, self.parameters.size)
        return gradients

    def _samples(self, X: ArrayLike) -> tuple[Array, tuple[int, ...]]:
        """X as rows, and the shape of f(X). A vector is one sample, unless there is one input."""
        array = as_array("X", X, 0, 1, 2)
        if array.ndim < 2 and self.input_size == 1:
            array = array[..., None]
        return np.atleast_2d(array), array.shape[:-1] + self.w.shape[:-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.J, self.w, self.bias, self.output_bias, self.activation)

    def __repr__(self) -> str:
        biases = "".join(
            f", {name}" for name in ("bias", "output_bias") if getattr(self, name) is not None
        )
        sizes = f"k={self.hidden_units}, n={self.input_size}, N={self.output_size}"
        return f"Network({sizes}, {self.activation}{biases})"


def _spread(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Flags:
    flags = as_flags(name, value, 0, 1, 2)
    try:
        return np.broadcast_to(flags, shape)
    except ValueError:
        raise ValueError(f"the flags for {name} have shape {flags.shape}, not {shape}") from None
