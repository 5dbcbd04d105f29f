"""Integrates the averaged learning equations dθ/dt = −∇loss with SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import Array, as_array
from .._support.native import core
from .._support.progress import progress_bar
from ..activations import _warning_once
from .history import History, Setup

_LARGEST_STIFF = 2000


class _Diverged(Exception):
    """Ends the integration, with the records so far."""


class _Flow:
    """The equations on the free parameters."""

    def __init__(self, setup: Setup, theta: Array) -> None:
        net = setup.start
        core.require_mask(net._core, setup.free)
        self.objective = core.Objective(setup.task._core, net._core)
        self.theta = theta
        self.free = np.arange(theta.size) if setup.free is None else np.flatnonzero(setup.free)
        self.hidden_units = net.hidden_units
        self.w = np.arange(theta.size)[net._spans.w]

    def whole(self, y: Array) -> Array:
        theta = self.theta.copy()
        theta[self.free] = y
        return theta

    def velocity(self, time: float, y: Array) -> Array:
        if not np.abs(y).max() <= core.divergence_limit:
            raise _Diverged
        return np.asarray(-self.objective.gradient(self.whole(y))[self.free])

    def jacobian(self, time: float, y: Array) -> Array:
        return np.asarray(-self.objective.hessian(self.whole(y))[np.ix_(self.free, self.free)])

    def solver(self, begin: float, end: float, rtol: float) -> Any:
        from scipy.integrate import DOP853, LSODA

        problem = (self.velocity, begin, self.theta[self.free], end)
        if self.theta.size <= _LARGEST_STIFF:
            return LSODA(*problem, rtol=rtol, atol=rtol / 100, jac=self.jacobian)
        return DOP853(*problem, rtol=rtol, atol=rtol / 100)

    def crossings(self, before: Array, solver: Any) -> list[tuple[float, int, int]]:
        """The zeros of w within the solver's latest step, which began at `before`."""
        from scipy.optimize import brentq

        old, new = before[self.w], self.whole(solver.y)[self.w]
        changed = np.flatnonzero((old != 0) & (np.sign(old) != np.sign(new)))
        path = solver.dense_output() if changed.size else None

        def weight(time: float, index: int) -> float:
            # The ends come from the solver, whose signs the interpolant may miss by rounding.
            if path is None or time in (solver.t_old, solver.t):
                return float((old if time == solver.t_old else new)[index])
            return float(self.whole(path(time))[self.w[index]])

        return sorted(
            (
                brentq(weight, solver.t_old, solver.t, args=(index,)),
                index % self.hidden_units,
                index // self.hidden_units,
            )
            for index in changed.tolist()
        )


def _as_times(times: ArrayLike, begin: float) -> Array:
    wanted = np.atleast_1d(as_array("times", times, 0, 1))
    if wanted.size == 0 or not np.isfinite(wanted).all():
        raise ValueError("times must hold at least one time, and only finite ones")
    if wanted[0] < begin or (np.diff(wanted) < 0).any():
        raise ValueError(f"times must be in increasing order, and not before {begin:g}")
    return wanted


@_warning_once()
def integrate(setup: Setup, past: History | None, times: ArrayLike, progress: bool) -> History:
    """One record at each of `times`, from the start or from the end of `past`."""
    assert setup.rtol is not None
    now, theta = (
        (0.0, setup.start.parameters) if past is None else (past.clock[-1], past.parameters[-1])
    )
    wanted = _as_times(times, now)
    flow = _Flow(setup, theta)
    records = [(now, theta)] * int((wanted == now).sum())
    crossings: list[tuple[float, int, int]] = []
    reason = "completed"
    try:
        solver = flow.solver(now, wanted[-1], setup.rtol)
        with progress_bar("flow", wanted[-1] - now, progress) as bar:
            while len(records) < len(wanted):
                solver.step()
                if solver.status == "failed":
                    raise _Diverged
                passed = wanted[len(records) : np.searchsorted(wanted, solver.t, side="right")]
                path = solver.dense_output() if passed.size else None
                new = [(time, flow.whole(path(time))) for time in passed] if path else []
                found = flow.crossings(theta, solver)
                bar.update(solver.t - now)
                now, theta = solver.t, flow.whole(solver.y)
                records += new
                crossings += found
    except (KeyboardInterrupt, _Diverged) as stop:
        reason = "interrupted" if isinstance(stop, KeyboardInterrupt) else "diverged"
        if not records or records[-1][0] < now:
            records.append((now, theta))
    clock, parameters = (np.array(column) for column in zip(*records, strict=True))
    loss = np.array([flow.objective.loss(row) for row in parameters])
    return History(clock, parameters, loss, np.array(crossings, dtype=float).reshape(-1, 3), reason)
