"""Factors of M = BᵀB + ridge·I, where B is the Jacobian on the data times the prior's widths.

A Gram matrix, of the columns or of the rows, whichever are fewer, is quick but squares the
condition number. Where that would show, B itself is factored by QR.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._model.network import Network
from .._model.tasks import Dataset
from .._operator.fisher import Fisher
from .._support.arrays import Array, Flags
from .._support.native import core

_BLOCK = 2**22  # entries


@dataclass(frozen=True)
class Design:
    """B, with a row for each output at each sample and a column for each free parameter."""

    net: Network
    X: Array
    free: Flags
    widths: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X) * self.net.output_size, len(self.widths)

    def at(self, X: Array) -> Array:
        """The rows that B would have for other samples."""
        rows = self.net.jacobian(X).reshape(-1, self.free.size)
        rows = rows if self.free.all() else rows[:, self.free]
        rows *= self.widths
        return rows

    def pieces(self, X: Array, length: int, least: int = 1) -> Iterator[Array]:
        """X in parts, such that `length` entries for each row of B make one block."""
        step = max(_BLOCK // (length * self.net.output_size), least)
        return (X[first : first + step] for first in range(0, len(X), step))

    def blocks(self, least: int = 1) -> Iterator[tuple[slice, Array]]:
        first = 0
        for piece in self.pieces(self.X, self.free.size, least):
            rows = self.at(piece)
            yield slice(first, first := first + len(rows)), rows

    def times(self, vectors: Array) -> Array:
        return np.concatenate([rows @ vectors for _, rows in self.blocks()])

    def products(self, X: Array) -> Array:
        """B·at(X)ᵀ, without forming either."""
        variances, N = np.zeros(self.free.size), self.net.output_size
        variances[self.free] = self.widths**2
        by_output: Array = core.row_products(self.net._core, self.X, X, variances)
        by_sample = by_output.reshape(N, len(self.X), N, len(X)).transpose(1, 0, 3, 2)
        return by_sample.reshape(by_output.shape)


class Factor(Protocol):
    @property
    def upper(self) -> Array:
        """A triangle U with log|M| = 2·log|U| + (columns − len(U))·log ridge."""

    def quadratic(self, vectors: Array) -> Array:
        """vᵀM⁻¹v for each column v."""

    def leverage(self, X: Array) -> Array:
        """The same for the rows of B at other samples."""

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """Columns from N(0, M⁻¹)."""


def _solve(upper: Array, vectors: Array, transposed: bool = True) -> Array:
    from scipy.linalg import solve_triangular

    solved = solve_triangular(upper, vectors, "T" if transposed else "N", check_finite=False)
    return np.asarray(solved)


def _triangle(above: Array, below: Array) -> Array:
    return np.asarray(np.linalg.qr(np.vstack([above, below]), "r"))


def _squares(vectors: Array) -> Array:
    return np.asarray(np.einsum("uv,uv->v", vectors, vectors))


@dataclass(frozen=True)
class _ColumnFactor:
    """M = UᵀU. With an orthonormal `basis` of B's rows, that holds within their span."""

    design: Design
    upper: Array
    ridge: float
    basis: Array | None = None

    def quadratic(self, vectors: Array) -> Array:
        if self.basis is None:
            return _squares(_solve(self.upper, vectors))
        within = self.basis.T @ vectors
        across = _squares(vectors - self.basis @ within)
        return _squares(_solve(self.upper, within)) + across / self.ridge

    def leverage(self, X: Array) -> Array:
        pieces = self.design.pieces(X, self.design.free.size)
        return np.concatenate([self.quadratic(self.design.at(piece).T) for piece in pieces])

    def draw(self, count: int, random: np.random.Generator) -> Array:
        white = random.standard_normal((count, self.design.shape[1])).T
        if self.basis is None:
            return _solve(self.upper, white, transposed=False)
        within, width = self.basis.T @ white, self.ridge**-0.5
        correction = _solve(self.upper, within, transposed=False) - width * within
        return np.asarray(width * white + self.basis @ correction)


@dataclass(frozen=True)
class _RowFactor:
    """UᵀU = BBᵀ + ridge·I, so ridge·M⁻¹ = I − Bᵀ(UᵀU)⁻¹B.

    That difference is at least 1/(condition number), which is far above its rounding error here.
    """

    design: Design
    upper: Array
    ridge: float

    def _remainder(self, squares: Array, images: Array) -> Array:
        return (squares - _squares(_solve(self.upper, images))) / self.ridge

    def quadratic(self, vectors: Array) -> Array:
        return self._remainder(_squares(vectors), self.design.times(vectors))

    def leverage(self, X: Array) -> Array:
        design, parts = self.design, []
        for piece in design.pieces(X, len(self.upper) + design.net.hidden_units):
            squares = [_squares(design.at(few).T) for few in design.pieces(piece, design.free.size)]
            parts.append(self._remainder(np.concatenate(squares), design.products(piece)))
        return np.concatenate(parts)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """A draw from the prior, conditioned on simulated data (Matheron's rule)."""
        columns = self.design.shape[1]
        white = random.standard_normal((count, columns + len(self.upper))).T
        draws: Array = white[:columns] / np.sqrt(self.ridge)
        misfit = self.design.times(draws) + white[columns:]
        shares = _solve(self.upper, _solve(self.upper, misfit), transposed=False)
        for span, rows in self.design.blocks(least=count):
            draws -= rows.T @ shares[span]
        return draws


class Gram:
    """BᵀB or BBᵀ. `spectrum` errs by the rounding of its largest entry."""

    def __init__(self, design: Design, data: Dataset) -> None:
        from scipy.linalg import eigvalsh

        self.design, (rows, columns) = design, design.shape
        if rows < columns:
            self.matrix = design.products(data.X)
        else:
            self.matrix = Fisher(design.net, data, design.free).dense()
            self.matrix *= len(data.X) * design.widths
            self.matrix *= design.widths[:, None]
        if not np.isfinite(self.matrix).all():
            raise ValueError("the Jacobian overflows: rescale the data, or raise prior_precision")
        self.spectrum = np.maximum(eigvalsh(self.matrix, check_finite=False), 0)

    def factor(self, ridge: float) -> Factor:
        """Uses up the matrix."""
        from scipy.linalg import cholesky

        self.matrix.flat[:: len(self.matrix) + 1] += ridge
        upper = cholesky(self.matrix.T, overwrite_a=True, check_finite=False)
        kind = _RowFactor if len(upper) < self.design.shape[1] else _ColumnFactor
        return kind(self.design, upper, ridge)


class Orthogonal:
    """B = (orthonormal columns)·root, or B = root·basisᵀ if it has fewer rows than columns."""

    def __init__(self, design: Design) -> None:
        from scipy.linalg import qr, svdvals

        self.design, (rows, columns) = design, design.shape
        self.basis: Array | None = None
        if rows < columns:
            core.require_memory(
                "the Jacobian", rows, columns, 8, "use fewer rows, or a larger prior_precision"
            )
            whole = np.empty((rows, columns))
            for span, block in design.blocks():
                whole[span] = block
            basis, upper = qr(whole.T, overwrite_a=True, mode="economic", check_finite=False)
            self.basis, self.root = np.asarray(basis, float), np.asarray(upper.T, float)
        else:
            self.root = np.empty((0, columns))
            for _, block in design.blocks(least=2 * columns // design.net.output_size):
                self.root = _triangle(self.root, block)
        self.spectrum = svdvals(self.root, check_finite=False)[::-1] ** 2

    def factor(self, ridge: float) -> Factor:
        prior = np.sqrt(ridge) * np.eye(len(self.root))
        return _ColumnFactor(self.design, _triangle(self.root, prior), ridge, self.basis)
