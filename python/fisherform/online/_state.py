"""The order parameters of a student and its teacher."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._model.inputs import Gaussian
from .._model.network import Network
from .._model.tasks import TeacherStudent
from .._support.arrays import Array, Immutable, as_array, frozen, require_type
from .._support.native import core
from ..activations import Activation, _resolve

# In correlations. It lets through overlaps that were computed in float32, or by `flow`.
_TOLERANCE = 1e-6
LARGEST: float = core.largest_overlap


class State(Immutable):
    """Q = JJᵀ, R = JBᵀ and T = BBᵀ for a student J of K units and a teacher B of M, and their w.

    Q is (K, K), R is (K, M) and T is (M, M). One number for w or teacher_w serves every unit.
    """

    Q: Array
    R: Array
    T: Array
    w: Array
    teacher_w: Array
    activation: Activation

    def __init__(
        self,
        Q: ArrayLike,
        R: ArrayLike,
        T: ArrayLike,
        w: ArrayLike,
        teacher_w: ArrayLike,
        activation: Activation = "erf",
    ) -> None:
        student, teacher = _gram_matrix("Q", Q), _gram_matrix("T", T)
        cross = np.atleast_2d(_bounded("R", R, 0, 2))
        if cross.shape != (len(student), len(teacher)):
            raise ValueError(
                f"R must have shape {(len(student), len(teacher))}, with a row for each unit in Q "
                f"and a column for each in T, but has shape {cross.shape}"
            )
        _require_vectors(
            np.block([[student, cross], [cross.T, teacher]]),
            "no vectors have these Q, R and T: R is too large for them, so [[Q, R], [Rᵀ, T]]",
        )
        gains = _gains("w", w, len(student)), _gains("teacher_w", teacher_w, len(teacher))
        self._adopt(student, cross, teacher, *gains, _resolve(activation)[0])

    def _adopt(
        self, Q: Array, R: Array, T: Array, w: Array, teacher_w: Array, activation: Activation
    ) -> None:
        arrays = {"Q": Q, "R": R, "T": T, "w": w, "teacher_w": teacher_w}
        self._set(**{name: frozen(array.copy()) for name, array in arrays.items()})
        self._set(activation=activation)

    @classmethod
    def of(cls, net: Network, task: TeacherStudent) -> State:
        """The overlaps of a student with its teacher. Both have one output and no biases."""
        require_type("net", net, Network)
        require_type("task", task, TeacherStudent)
        task = task._ordered(net.feature_names)
        teacher, inputs = task.teacher, task.inputs
        for name, each in (("net", net), ("the teacher", teacher)):
            if each.bias is not None or each.output_bias is not None or each.output_size > 1:
                raise ValueError(
                    f"the order-parameter equations need one output and no biases, "
                    f"but {name} is {each!r}"
                )
        if net.input_size != teacher.input_size:
            raise ValueError(
                f"net has {net.input_size} inputs, but the teacher has {teacher.input_size}"
            )
        if net.activation != teacher.activation:
            raise ValueError(
                "the order-parameter equations need one activation, "
                f"but net has {net.activation} and the teacher has {teacher.activation}"
            )
        if not (isinstance(inputs, Gaussian) and _is_white(inputs)):
            raise ValueError(
                f"the order-parameter equations hold for white inputs, Gaussian(1), not {inputs!r}"
            )
        J, B = net.J, teacher.J
        return cls(J @ J.T, J @ B.T, B @ B.T, net.w.ravel(), teacher.w.ravel(), net.activation)

    @property
    def loss(self) -> float:
        """The generalisation error ½E(f − f₀)², without the label noise."""
        return float(self._equations().loss(self._vector()))

    def _vector(self) -> Array:
        """The rows (Q_i, R_i, w_i), as the core takes them."""
        return np.column_stack([self.Q, self.R, self.w]).ravel()

    def _equations(self, rule: tuple[Any, ...] = (0.0, 0.0, False, 0.0, False)) -> Any:
        function = _resolve(self.activation)[1]
        return core.OnlineEquations(function, len(self.Q), self.T, self.teacher_w, *rule)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.Q, self.R, self.T, self.w, self.teacher_w, self.activation

    def __setstate__(self, parts: tuple[Any, ...]) -> None:
        self._adopt(*parts)

    def __repr__(self) -> str:
        return f"State(K={len(self.Q)}, M={len(self.T)}, {self.activation})"


def _unchecked(*parts: Any) -> State:
    state = object.__new__(State)
    state._adopt(*parts)
    return state


def _is_white(inputs: Gaussian) -> bool:
    identity = np.eye(len(inputs.cov)) if inputs.cov.ndim == 2 else 1
    centred = inputs.mean is None or not inputs.mean.any()
    return centred and bool(np.abs(inputs.cov - identity).max() < 1e-12)


def _bounded(name: str, value: ArrayLike, *dimensions: int) -> Array:
    array = as_array(name, value, *dimensions)
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.abs(array).max() <= LARGEST:
        raise ValueError(f"{name} must be finite, and at most {LARGEST:g} in size")
    return array


def _gains(name: str, value: ArrayLike, units: int) -> Array:
    gains = _bounded(name, value, 0, 1)
    if gains.ndim and len(gains) != units:
        raise ValueError(f"{name} must have {units} entries, one for each unit, not {len(gains)}")
    return np.broadcast_to(gains, units)


def _gram_matrix(name: str, value: ArrayLike) -> Array:
    matrix = np.atleast_2d(_bounded(name, value, 0, 2))
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}")
    if matrix.diagonal().min() < 0:
        raise ValueError(f"no vectors have this {name}: its diagonal has a negative squared length")
    lengths = np.sqrt(matrix.diagonal())
    if (np.abs(matrix - matrix.T) > _TOLERANCE * np.outer(lengths, lengths)).any():
        raise ValueError(f"no vectors have this {name}: it is not symmetric")
    matrix = (matrix + matrix.T) / 2
    _require_vectors(matrix, f"no vectors have this {name}: it")
    return matrix


def _require_vectors(products: Array, subject: str) -> None:
    """Judges the correlations, so that a short vector cannot hide beside a long one."""
    lengths = np.sqrt(products.diagonal())
    scale = np.outer(lengths, lengths)
    if (np.abs(products) <= (1 + _TOLERANCE) * scale).all():
        if np.linalg.eigvalsh(products / np.where(scale > 0, scale, 1))[0] >= -_TOLERANCE:
            return
        reason = "the angles contradict each other"
    else:
        reason = "an overlap exceeds the product of the two lengths"
    raise ValueError(f"{subject} is not positive semidefinite ({reason})")
