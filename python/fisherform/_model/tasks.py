"""What a network is trained on."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import (
    Array,
    as_array,
    as_non_negative,
    as_samples,
    frozen,
    require_type,
)
from .._support.batches import as_rows, new_results
from .._support.labels import Labelled, Names, checked_names, in_order, labels_of
from .._support.native import core
from ..activations import _warning_once
from .inputs import Gaussian, GaussianMixture
from .network import Network


class _Task(Labelled):
    _core: Any

    def loss(self, net: Network) -> float:
        """The loss of `net`, which is never negative."""
        return float(self._core_for(net).loss(net._core))

    def gradient(self, net: Network) -> Array:
        """The gradient of the loss, in the order of `net.parameters`."""
        return np.asarray(self._core_for(net).gradient(net._core))

    def hessian(self, net: Network) -> Array:
        """The Hessian of the loss, exactly symmetric."""
        return np.asarray(self._core_for(net).hessian(net._core))

    def _core_for(self, net: Network) -> Any:
        """The core's task, with the inputs in the order of `net`."""
        require_type("net", net, Network)
        return self._ordered(net.feature_names)._core

    def losses(self, net: Network, thetas: ArrayLike) -> Array:
        """The loss of `net.with_parameters(theta)` for each theta in (..., parameters)."""
        return self._of_each(net, thetas, gradient=False)

    def gradients(self, net: Network, thetas: ArrayLike) -> Array:
        """The gradient at each theta, in an array of the shape of `thetas`."""
        return self._of_each(net, thetas, gradient=True)

    def _of_each(self, net: Network, thetas: ArrayLike, gradient: bool) -> Array:
        compiled = self._core_for(net)
        rows = as_rows("thetas", thetas, net.parameters.size, "parameter")
        out = new_results(rows.shape[:-1], *(rows.shape[-1:] if gradient else ()))
        with _warning_once():
            core.loss_batch(compiled, net._core, rows.shape[:-1], (rows,), gradient, out)
        return out


class TeacherStudent(_Task):
    """y = teacher(x) + noise. The loss is the exact excess loss ½E‖f − f₀‖².

    A student may differ from the teacher in width, biases and activation.
    """

    teacher: Network
    inputs: Gaussian | GaussianMixture
    noise_variance: float

    def __init__(
        self, teacher: Network, inputs: Gaussian | GaussianMixture, noise_variance: float = 0.0
    ) -> None:
        require_type("teacher", teacher, Network)
        require_type("inputs", inputs, Gaussian, GaussianMixture)
        noise = as_non_negative("noise_variance", noise_variance)
        inputs = inputs._ordered(teacher.feature_names)
        compiled = core.Task.teacher_student(
            teacher._core, inputs._compiled(teacher.input_size), noise
        )
        self._set(teacher=teacher, inputs=inputs, noise_variance=noise, _core=compiled)
        self._set(feature_names=teacher.feature_names or inputs.feature_names)

    def _permuted(self, order: list[int], names: Names) -> TeacherStudent:
        parts = self.teacher._permuted(order, names), self.inputs._permuted(order, names)
        return TeacherStudent(*parts, self.noise_variance)

    @property
    def _distribution(self) -> Gaussian | GaussianMixture:
        return self.inputs

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.teacher, self.inputs, self.noise_variance)

    def __repr__(self) -> str:
        noise = f"noise_variance={self.noise_variance:g}"
        return f"TeacherStudent({self.teacher!r}, {self.inputs!r}, {noise})"


class Dataset(_Task):
    """One sample to a row of X and of y. The loss is the mean of ½‖y − f(x)‖².

    `Fisher(net, dataset)` averages over the rows of X, and needs no y. `inputs` is the distribution
    that natural gradient and Jeffreys' prior use; by default it is `Gaussian.fit(X)`.
    `feature_names` defaults to the columns of a data frame X.
    """

    X: Array
    y: Array | None
    noise_variance: float | None
    inputs: Gaussian | GaussianMixture | None
    _task: Any
    _samples: Any

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        noise_variance: float | None = None,
        inputs: Gaussian | GaussianMixture | None = None,
        *,
        feature_names: Iterable[str] | None = None,
    ) -> None:
        samples, columns = as_samples(X), labels_of(X) if np.ndim(X) == 2 else None
        names = checked_names(feature_names, samples.shape[1]) or columns
        samples = frozen(in_order("X", samples, columns, names).copy())
        targets = None if y is None else frozen(as_array("y", y, 1, 2).copy())
        task = (
            None
            if targets is None
            else core.Task.dataset(samples, targets[:, None] if targets.ndim == 1 else targets)
        )
        if inputs is not None:
            require_type("inputs", inputs, Gaussian, GaussianMixture)
            inputs, names = inputs._ordered(names), names or inputs.feature_names
            if inputs._size not in (None, samples.shape[1]):
                raise ValueError(
                    f"inputs has dimension {inputs._size}, but X has {samples.shape[1]} columns"
                )
        self._set(
            X=samples,
            y=targets,
            noise_variance=None
            if noise_variance is None
            else as_non_negative("noise_variance", noise_variance),
            inputs=inputs,
            feature_names=names,
            _task=task,
            _samples=core.Inputs.samples(samples) if task is None else task.inputs(),
        )

    @property
    def _core(self) -> Any:
        if self._task is None:
            raise ValueError("this Dataset has no y, so it has no loss")
        return self._task

    @cached_property
    def _distribution(self) -> Gaussian | GaussianMixture:
        return self.inputs or Gaussian.fit(self.X)

    def _permuted(self, order: list[int], names: Names) -> Dataset:
        inputs = self.inputs and self.inputs._permuted(order, names)
        return Dataset(self.X[:, order], self.y, self.noise_variance, inputs, feature_names=names)

    def _compiled(self, n: int) -> Any:
        return self._samples

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced(self.X, self.y, self.noise_variance, self.inputs)

    def __repr__(self) -> str:
        return f"Dataset({self.X.shape[0]} samples, n={self.X.shape[1]})"


Task = TeacherStudent | Dataset
