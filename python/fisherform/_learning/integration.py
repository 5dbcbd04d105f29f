"""Integrates the averaged learning equations dθ/dt = −∇loss with SciPy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._model.tasks import Dataset
from .._support.arrays import Array, as_array
from .._support.native import core
from .._support.progress import progress_bar
from ..activations import _warning_once
from .cushions import Cushions
from .history import History, Outcome, Setup
from .recording import Recorder

_LARGEST_STIFF = 2000
_LSODA = RLock()
_PATIENCE = 2000  # steps between checks for a stall


class _Stopped(Exception):
    """Ends the integration, with the records so far. Its argument is the stop reason."""


def lsoda_turn() -> AbstractContextManager[Any]:
    """Before SciPy 1.17 a process can have only one LSODA solver under way."""
    import scipy

    return _LSODA if np.lib.NumpyVersion(scipy.__version__) < "1.17.0" else nullcontext()


class _Tolerance:
    """The absolute part of the error allowed in each weight, which follows the size of its unit.

    A fixed one would hide a small start. With none, a weight that tends to zero would stall the
    solver on the gradient's rounding. So a unit's size is the largest that it has had, up to 1.
    """

    def __init__(self, setup: Setup) -> None:
        net, task = setup.start, setup.task
        targets = task.y if isinstance(task, Dataset) else task.teacher.w
        assert targets is not None
        output = min(1.0, max(np.abs(targets).max(), np.abs(net.w).max())) or 1.0
        k, spans = net.hidden_units, net._spans
        self.units, self.owners = np.ones(net.parameters.size), np.full(net.parameters.size, k)
        self.units[spans.J] = np.tile(1 / np.maximum(core.input_scales(task._core), 1), k)
        self.units[net._spans.w.start :] = output
        self.owners[spans.J] = np.repeat(np.arange(k), net.input_size)
        self.owners[spans.w] = np.tile(np.arange(k), net.output_size)
        if net.bias is not None:
            self.owners[spans.bias] = np.arange(k)
        self.counted = np.ones(net.parameters.size, bool) if setup.free is None else setup.free
        self.sizes = np.zeros(k + 1)
        self.sizes = self._sizes_of(net.parameters)
        self.sizes[-1] = 1  # the output biases have no saddle to leave
        self.sizes[self.sizes == 0] = self.sizes[self.sizes > 0].min()

    def _sizes_of(self, theta: Array) -> Array:
        sizes = np.zeros_like(self.sizes)
        np.maximum.at(sizes, self.owners, self.counted * np.abs(theta) / self.units)
        return np.minimum(sizes, 1)

    def outgrown(self, theta: Array) -> bool:
        return bool(self.sizes.min() < 0.01 and (self._sizes_of(theta) > 100 * self.sizes).any())

    def follow(self, theta: Array) -> None:
        self.sizes = np.maximum(self.sizes, self._sizes_of(theta))

    def scales(self) -> Array:
        return np.asarray(np.maximum(self.sizes[self.owners] * self.units, 1e-280))


class _Flow:
    """The equations on the free parameters. `now` and `theta` are the end of the latest step."""

    def __init__(self, setup: Setup, now: float, theta: Array) -> None:
        net = setup.start
        assert setup.rtol is not None
        core.require_mask(net._core, setup.free)
        self.objective = core.Objective(setup.task._core, net._core)
        self.objective.gradient(theta)  # a fault of the start is the caller's, and no divergence
        self.now, self.theta, self.rtol = now, theta, setup.rtol
        self.tolerance = _Tolerance(setup)
        self.cushions = Cushions(net, self.tolerance.counted, self.tolerance.units)
        self.free = np.arange(theta.size) if setup.free is None else np.flatnonzero(setup.free)
        self.hidden_units = net.hidden_units
        self.w = np.arange(theta.size)[net._spans.w]
        # A kink makes the velocity jump at a row of data, and the path can slide along that jump.
        self.may_stall = net._traits.kinked

    def whole(self, y: Array) -> Array:
        theta = self.theta.copy()
        theta[self.free] = y
        return theta

    def _derivative(self, of: Any, y: Array) -> Array:
        if not np.abs(y).max() <= core.divergence_limit:
            raise _Stopped("diverged")
        try:
            return np.asarray(-of(self.whole(y)))
        except ValueError:  # the activation overflows
            raise _Stopped("diverged") from None

    def velocity(self, time: float, y: Array) -> Array:
        velocity = self._derivative(self.objective.gradient, y)
        self.cushions.push(self.whole(y), velocity)
        return velocity[self.free]

    def jacobian(self, time: float, y: Array) -> Array:
        jacobian = self._derivative(self.objective.hessian, y)
        self.cushions.push(self.whole(y), None, jacobian)
        return jacobian[np.ix_(self.free, self.free)]

    def _needs_new_solver(self) -> bool:
        if self.tolerance.outgrown(self.theta):
            return True
        radii = min(100 * self.rtol, 1e-2) * self.tolerance.scales()
        return self.cushions.place(self.theta, radii, self.objective.gradient)

    def _solver(self, span: float) -> Any:
        """Its time starts from 0, so that no span is lost in the rounding of a late start."""
        from scipy.integrate import DOP853, LSODA, Radau

        y = self.theta[self.free]
        self.tolerance.follow(self.theta)
        atol = self.rtol / 100 * self.tolerance.scales()[self.free]
        # The solvers' own first step overflows for a tiny span or tolerance.
        pace = (np.abs(self.velocity(0, y)) / (atol + self.rtol * np.abs(y))).max()
        root = np.sqrt(self.rtol)
        first = min(span, root * max(span, 1), 1 / (root * pace) if pace else np.inf)
        settings: dict[str, Any] = {"rtol": self.rtol, "atol": atol, "first_step": first}
        if self.theta.size <= _LARGEST_STIFF:
            # LSODA may never notice a stiffness that is at rest from its first step.
            method: Any = Radau if self.cushions else LSODA
            return method(self.velocity, 0, y, span, jac=self.jacobian, **settings)
        return DOP853(self.velocity, 0, y, span, **settings)

    def steps(self, end: float) -> Iterator[tuple[float, Any]]:
        """After each step, the time at which the solver's own began, and the solver."""
        while self.now < end:
            origin, solver, mark = self.now, self._solver(max(end - self.now, 1e-100)), 0.0
            for number in count(1):
                solver.step()
                if solver.status == "failed":
                    raise _Stopped("stalled" if self.may_stall else "diverged")
                yield origin, solver
                reached = end if solver.status == "finished" else min(origin + solver.t, end)
                self.now, self.theta = reached, self.whole(solver.y)
                if self.now == end or self._needs_new_solver():
                    break
                if number % _PATIENCE == 0:
                    if solver.t - mark <= (1e-3 * solver.t if self.may_stall else 0):
                        raise _Stopped("stalled")
                    mark = solver.t

    def crossings(self, origin: float, solver: Any) -> list[tuple[float, int, int]]:
        """The zeros of w within the solver's latest step, which began at `theta`."""
        from scipy.optimize import brentq

        old, new = self.theta[self.w], self.whole(solver.y)[self.w]
        changed = np.flatnonzero((old != 0) & (np.sign(old) != np.sign(new)))
        path = solver.dense_output() if changed.size else None

        def weight(share: float, index: int) -> float:
            # The ends come from the solver, whose signs the interpolant may miss by rounding.
            if path is None or share in (0, 1):
                return float((new if share else old)[index])
            return float(self.whole(path(solver.t_old + share * solver.step_size))[self.w[index]])

        return sorted(
            (
                origin + solver.t_old + solver.step_size * brentq(weight, 0, 1, args=(index,)),
                index % self.hidden_units,
                index // self.hidden_units,
            )
            for index in changed.tolist()
        )


def _as_times(times: ArrayLike, begin: float) -> Array:
    wanted = np.atleast_1d(as_array("times", times, 0, 1))
    if wanted.size == 0 or not np.isfinite(wanted).all():
        raise ValueError("times must hold at least one time, and only finite ones")
    if wanted[0] < begin * (1 - 1e-15) or (np.diff(wanted) < 0).any():
        raise ValueError(f"times must be in increasing order, and not before {begin:g}")
    return np.maximum(wanted, begin)


@_warning_once()
def integrate(setup: Setup, past: History | None, times: ArrayLike, progress: bool) -> Outcome:
    """One record at each of `times`, from the start or from the end of `past`."""
    begin, theta = (
        (0.0, setup.start.parameters) if past is None else (past.clock[-1], past.parameters[-1])
    )
    wanted = _as_times(times, begin)
    flow, recorder = _Flow(setup, begin, theta), Recorder(setup, len(wanted))
    crossings: list[tuple[float, int, int]] = []

    at_once = 1 + 100_000 // theta.size

    def record(clock: ArrayLike, thetas: list[Array]) -> None:
        rows = np.array(thetas)
        if len(rows) < 8:  # too few to repay setting up a batch
            loss = np.array([flow.objective.loss(row) for row in rows])
        else:
            loss = setup.task.losses(setup.start, rows)
        recorder.add(np.array(clock), rows, loss)

    reason, failure, done = "completed", None, int((wanted == begin).sum())
    try:
        for _ in range(done):
            record([begin], [theta])
        with lsoda_turn(), progress_bar("flow", wanted[-1] - begin, progress) as bar:
            for origin, solver in flow.steps(wanted[-1]):
                crossings += flow.crossings(origin, solver)
                reached = np.inf if solver.status == "finished" else origin + solver.t
                passed = wanted[done : np.searchsorted(wanted, reached, side="right")]
                path: Any = solver.dense_output() if passed.size else None
                for first in range(0, len(passed), at_once):
                    clock = passed[first : first + at_once]
                    record(clock, [flow.whole(path(time - origin)) for time in clock])
                done += len(passed)
                bar.update(min(reached, wanted[-1]) - flow.now)
    except KeyboardInterrupt:
        reason = "interrupted"
    except _Stopped as stop:
        reason = stop.args[0]
    except Exception as error:  # of a custom activation, which the last loss would need too
        if not recorder:
            raise
        reason, failure = "error", error
    if failure is None and recorder.latest < flow.now:
        record([flow.now], [flow.theta])
    found = np.array(crossings, dtype=float).reshape(-1, 3)
    return Outcome(recorder.history(found, reason, np.empty((0, 0))), failure)
