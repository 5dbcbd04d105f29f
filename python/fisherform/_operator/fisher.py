"""The Fisher information matrix as a lazy operator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from .._model.inputs import Gaussian, GaussianMixture
from .._model.network import Network
from .._model.tasks import Dataset
from .._support.arrays import (
    Array,
    Flags,
    Immutable,
    as_array,
    as_integer,
    as_mask,
    as_number,
    require_type,
)
from .._support.errors import ConvergenceError
from .._support.native import core
from .._support.progress import shown
from ..activations import _TOLERATED_TRUNCATION
from . import spectrum
from .batch import FisherBatch
from .doubt import Doubt, warn
from .estimates import Estimates
from .settings import as_digits, solve_settings
from .solve_info import Method, SolveInfo, solve_info

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

_T = TypeVar("_T")


class Fisher(Immutable, Estimates):
    """F = E[Σ_p ∇f_p ∇f_pᵀ] over `inputs`, on the parameters where the mask `free` is true.

    Nothing is computed until it is asked for. `digits`, where a method takes it, is the most
    precision that it may use: 16 (double), 33 (double-double) or 100. By default it is 100 for up
    to 200 free parameters, and above that what takes about a second. A result that it cannot
    resolve comes with a `PrecisionWarning`.

    With ReLU, leaky ReLU, abs or a power, rescaling a unit changes nothing, so F is singular.
    `solve`, `inverse` and `rcond` leave those scaling directions out, and "singular by structure"
    there means any further null vector.
    """

    net: Network
    inputs: Gaussian | GaussianMixture | Dataset
    free: Flags | None
    shape: tuple[int, int]
    _core: Any

    __array_ufunc__ = None  # makes `array @ fisher` defer to __rmatmul__

    def __init__(
        self,
        net: Network,
        inputs: Gaussian | GaussianMixture | Dataset,
        free: ArrayLike | None = None,
    ) -> None:
        require_type("net", net, Network)
        require_type("inputs", inputs, Gaussian, GaussianMixture, Dataset)
        mask, inputs = as_mask(free), inputs._ordered(net.feature_names)
        compiled = core.Fisher(net._core, inputs._compiled(net.input_size), mask)
        self._set(net=net, inputs=inputs, free=mask, shape=(compiled.size(),) * 2, _core=compiled)

    def with_parameters(self, theta: ArrayLike) -> Fisher:
        """The matrix at another whole theta. The inputs are not checked or factored again."""
        return Fisher(self.net.with_parameters(theta), self.inputs, self.free)

    def map(self, thetas: ArrayLike) -> FisherBatch:
        """The matrices at many whole thetas, (..., parameters), to be computed in one call."""
        return FisherBatch(self.net, self.inputs, thetas, self.free)

    def dense(self, out: Array | None = None, *, digits: int | None = None) -> Array:
        """The whole matrix, exactly symmetric, in a new array or in `out`."""
        filled, doubt = self._core.dense(out, 0 if digits is None else as_digits(digits))
        matrix: Array = filled
        if doubt is not None and not self._warned_of_truncation():
            _checked("the matrix", matrix, doubt, amplified=False)
        return matrix

    def blocks(self) -> tuple[Array, Array, Array, Array]:
        """The paper's F1, F2, F3 and F4: F cut between the first layer and the second."""
        first = self.net.J.size + (0 if self.net.bias is None else self.net.bias.size)
        cut = first if self.free is None else int(self.free[:first].sum())
        F = self.dense()
        return F[:cut, :cut], F[:cut, cut:], F[cut:, :cut], F[cut:, cut:]

    def block(self, i: int, j: int) -> Array:
        """The (n, n) block F[J_i, J_j], whatever the mask. Negative indices count from the end."""
        k = self.net.hidden_units
        i, j = (
            as_integer(f"the unit {name}", unit, -k, k - 1) % k
            for name, unit in (("i", i), ("j", j))
        )
        return np.asarray(self._core.block(i, j))

    def __matmul__(self, v: ArrayLike) -> Array:
        """F·v for a vector or for the columns of a matrix, without forming F."""
        vectors = as_array("v", v, 1, 2)
        columns = _as_columns(vectors)
        out = np.empty((self.shape[0], columns.shape[1]), order="F")
        self._core.apply(columns, out)
        return out[:, 0] if vectors.ndim == 1 else out

    def __rmatmul__(self, v: ArrayLike) -> Array:
        return (self @ as_array("v", v, 1, 2).T).T

    def diagonal(self, *, digits: int | None = None) -> Array:
        values, doubt = self._core.diagonal(as_digits(digits))
        if doubt is not None and self._warned_of_truncation():
            doubt = None
        return np.asarray(_checked("the diagonal", values, doubt, amplified=False))

    def _warned_of_truncation(self) -> bool:
        """Whether making this object gave the warning that its entries would repeat."""
        return (
            not isinstance(self.inputs, Dataset)
            and self.net.truncation_error(self.inputs) > _TOLERATED_TRUNCATION
        )

    def trace(self) -> float:
        return float(self.diagonal().sum())

    def to_scipy(self) -> LinearOperator[np.float64]:
        """F as a SciPy LinearOperator."""
        return spectrum.symmetric_operator(self.shape[0], self.__matmul__)

    @overload
    def solve(
        self,
        g: ArrayLike,
        damping: float = ...,
        rtol: float = ...,
        *,
        method: Method = ...,
        max_iterations: int = ...,
        digits: int | None = ...,
        return_info: Literal[False] = ...,
        progress: bool = ...,
    ) -> Array: ...

    @overload
    def solve(
        self,
        g: ArrayLike,
        damping: float = ...,
        rtol: float = ...,
        *,
        method: Method = ...,
        max_iterations: int = ...,
        digits: int | None = ...,
        return_info: Literal[True],
        progress: bool = ...,
    ) -> tuple[Array, SolveInfo]: ...

    def solve(
        self,
        g: ArrayLike,
        damping: float = 0.0,
        rtol: float = 1e-10,
        *,
        method: Method = "auto",
        max_iterations: int = 2000,
        digits: int | None = None,
        return_info: bool = False,
        progress: bool = True,
    ) -> Array | tuple[Array, SolveInfo]:
        """Solve (F + damping·I)·x = g, for a vector or for the columns of a matrix.

        "auto" takes the method that it expects to be quickest, and the next if that one fails.
        "cholesky", "low_rank" and "row_space" meet `rtol` on the backward error. "cg" meets it on
        the true residual, unless rounding puts that out of reach: see `SolveInfo.criterion`.
        Otherwise `ConvergenceError` carries the best iterate. Set-ups are kept for the next call.
        Without damping, x is the least-squares solution of least norm, and a matrix that is
        singular by structure raises `SingularFisherError`.
        """
        vectors = as_array("g", g, 1, 2)
        settings = solve_settings(damping, rtol, method, max_iterations, digits)
        try:
            x, doubt, iterations, used, backward = shown(
                progress, self._core.solve, _as_columns(vectors), *settings
            )
        except ConvergenceError as error:
            raise ConvergenceError(
                str(error), error.best.reshape(vectors.shape), error.residual
            ) from None
        solution: Array = _checked("the solution", x, doubt).reshape(vectors.shape)
        return (solution, solve_info(used, iterations, backward)) if return_info else solution

    def inverse(self, damping: float = 0.0, *, digits: int | None = None) -> Array:
        """(F + damping·I)⁻¹, for Cramér–Rao bounds and Laplace approximations."""
        matrix, doubt = self._core.inverse(as_number("damping", damping), as_digits(digits))
        return np.asarray(_checked("the inverse", matrix.T, doubt))

    def logdet(
        self,
        damping: float = 0.0,
        *,
        digits: int | None = None,
        pseudo: bool = False,
        progress: bool = True,
    ) -> float:
        """log|F + damping·I|: -inf for an undamped matrix with any null vector by structure.

        `pseudo` leaves out the eigenvalues that are zero by structure.
        """
        require_type("pseudo", pseudo, bool, np.bool_)
        value, doubt = shown(
            progress, self._core.logdet, as_number("damping", damping), as_digits(digits), pseudo
        )
        return float(_checked("logdet", value, doubt))

    def eigenvalues(self, *, digits: int | None = None, progress: bool = True) -> Array:
        """All eigenvalues, ascending and never negative."""
        values, doubt = shown(progress, self._core.eigenvalues, as_digits(digits))
        return np.asarray(_checked("the smallest eigenvalues", values, doubt))

    def rcond(self, *, digits: int | None = None) -> float:
        """λmin/λmax, which is 0 for a matrix that is singular by structure."""
        value, doubt = self._core.rcond(as_digits(digits))
        return float(_checked("rcond", value, doubt))

    def eigh(
        self, count: int, *, digits: int | None = None, progress: bool = True
    ) -> tuple[Array, Array]:
        """The `count` largest eigenvalues, ascending, and their eigenvectors as columns."""
        count = as_integer("count", count, 1, self.shape[0])
        values, vectors, doubt = shown(progress, self._core.eigenpairs, count, as_digits(digits))
        return _checked("the smallest of these eigenvalues", values, doubt), vectors

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.net, self.inputs, self.free)

    def __repr__(self) -> str:
        return f"Fisher({self.shape[0]} x {self.shape[1]}, {self.net!r}, {self.inputs!r})"


def _checked(what: str, value: _T, doubt: Doubt | None, *, amplified: bool = True) -> _T:
    if doubt is not None:
        warn(what, doubt, amplified=amplified)
    return value


def _as_columns(vectors: Array) -> Array:
    return vectors[:, None] if vectors.ndim == 1 else vectors
