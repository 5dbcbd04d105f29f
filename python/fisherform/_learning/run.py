"""Training runs and gradient flows: how to start one, and what it gives back."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._model.network import Network
from .._model.singularities import Singularities, singularities
from .._model.tasks import Dataset, Task, TeacherStudent
from .._operator.fisher import Fisher
from .._support.arrays import (
    Array,
    Flags,
    Immutable,
    as_mask,
    as_positive,
    as_seed,
    frozen,
    require_type,
)
from ..activations import _warning_once
from . import run_file
from .history import History, Setup
from .integration import integrate
from .optimizers import OPTIMIZERS, Optimizer
from .stepping import Record, take_steps


class ZeroCrossing(NamedTuple):
    """The weight from hidden unit `unit` to output `output` changed sign at `time`."""

    time: float
    unit: int
    output: int


class Run(Immutable):
    """What `train` or `flow` recorded. Arrays have one entry or row for each record.

    `stop_reason` is "completed", "stop_loss", "diverged", "interrupted" (Ctrl-C), or "singular" if
    the Fisher matrix could not be solved for a step. `rcond`, `singularities`, `h1` and `h2` are
    computed when first read.
    """

    _setup: Setup
    _history: History

    start: Network
    task: Task
    optimizer: Optimizer | None
    free: Flags | None
    seed: int
    times: Array
    parameters: Array
    loss: Array
    stop_reason: str

    def __init__(self, _setup: Setup, _history: History) -> None:
        """Runs come from `train`, `flow`, `sweep` and `Run.load`."""
        self._set(_setup=_setup, _history=_history, stop_reason=_history.stop_reason)
        self._set(
            start=_setup.start,
            task=_setup.task,
            optimizer=_setup.optimizer,
            free=_setup.free,
            seed=_setup.seed,
        )
        self._set(
            times=frozen(_history.clock * self._tick),
            parameters=frozen(_history.parameters),
            loss=frozen(_history.loss),
        )

    @property
    def _tick(self) -> float:
        """Time is learning rate × steps."""
        return 1.0 if self.optimizer is None else self.optimizer.learning_rate

    @property
    def steps(self) -> NDArray[np.int64] | None:
        """The step number of each record, or None for a flow."""
        return None if self.optimizer is None else self._history.clock.astype(np.int64)

    def network(self, record: int) -> Network:
        """The network at one record."""
        return self.start.with_parameters(self.parameters[record])

    @cached_property
    def final(self) -> Network:
        return self.network(-1)

    @cached_property
    def events(self) -> tuple[ZeroCrossing, ...]:
        """Every time that an output weight crossed zero, between records too."""
        rows = sorted(self._history.crossings.tolist())
        return tuple(
            ZeroCrossing(clock * self._tick, int(unit), int(output)) for clock, unit, output in rows
        )

    @cached_property
    @_warning_once()
    def rcond(self) -> Array:
        """`Fisher.rcond` on the free parameters, under the task's inputs or data."""
        inputs = self.task if isinstance(self.task, Dataset) else self.task.inputs
        fisher = Fisher(self.start, inputs, self.free)
        return frozen(
            np.array([fisher.with_parameters(theta).rcond() for theta in self.parameters])
        )

    @cached_property
    def singularities(self) -> tuple[Singularities, ...]:
        return tuple(singularities(self.network(record)) for record in range(len(self.times)))

    @property
    def h1(self) -> Array:
        """½‖J_i − J_j‖² as in `Singularities`, with shape (records, k, k)."""
        return np.array([found.h1 for found in self.singularities])

    @property
    def h2(self) -> Array:
        """½‖J_i + J_j‖² as in `Singularities`, with shape (records, k, k)."""
        return np.array([found.h2 for found in self.singularities])

    def resume(
        self,
        steps: int | None = None,
        *,
        times: ArrayLike | None = None,
        record: Record = "linear",
        stop_loss: float | None = None,
        progress: bool = True,
    ) -> Run:
        """A longer run: `steps` more steps of training, or a flow on to the later `times`.

        Training takes exactly the path that it would have taken without the stop.
        """
        if self.optimizer is not None and steps is not None and times is None:
            more = take_steps(self._setup, self._history, steps, record, stop_loss, progress)
        elif self.optimizer is None and times is not None and steps is None:
            more = integrate(self._setup, self._history, times, progress)
        else:
            raise TypeError("a training run resumes with steps=, and a flow with times=")
        return Run(self._setup, self._history.followed_by(more))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run and its task to a .npz file, which replaces `path` only when whole."""
        run_file.save(path, self._setup, self._history)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, activation: run_file.Functions = None) -> Run:
        """Read what `save` wrote. A file holds no code, so a `Custom` activation must be passed.

        `activation` is that `Custom` or its function, or {"student": …, "teacher": …} if the two
        have different ones. It is checked against a few stored values.
        """
        return cls(*run_file.load(path, activation))

    def __getstate__(self) -> dict[str, dict[str, Any]]:
        """Plain dicts, so that a pickle names no private class."""
        return {"setup": vars(self._setup), "history": vars(self._history)}

    def __setstate__(self, state: dict[str, dict[str, Any]]) -> None:
        Run.__init__(self, Setup(**state["setup"]), History(**state["history"]))

    def __repr__(self) -> str:
        extent = f"{len(self.times)} records to time {self.times[-1]:g}"
        return f"Run({extent}, loss {self.loss[-1]:.3g}, {self.stop_reason})"


def checked_setup(net: Network, task: Task, free: ArrayLike | None, **settings: Any) -> Setup:
    require_type("net", net, Network)
    require_type("task", task, TeacherStudent, Dataset)
    return Setup(net, task._ordered(net.feature_names), as_mask(free), **settings)


def train(
    net: Network,
    task: Task,
    optimizer: Optimizer,
    steps: int,
    free: ArrayLike | None = None,
    seed: int = 0,
    *,
    record: Record = "linear",
    stop_loss: float | None = None,
    progress: bool = True,
) -> Run:
    """Train the parameters of `net` where the mask `free` is true.

    `record` is "linear" (about 1,000 records), "log" (about 200), "final", an interval in steps, or
    a list of steps. The last state is always recorded, after divergence or Ctrl-C too.
    """
    require_type("optimizer", optimizer, *OPTIMIZERS)
    setup = checked_setup(net, task, free, optimizer=optimizer, seed=as_seed(seed))
    return Run(setup, take_steps(setup, None, steps, record, stop_loss, progress))


def flow(
    net: Network,
    task: Task,
    times: ArrayLike,
    free: ArrayLike | None = None,
    *,
    rtol: float = 1e-10,
    progress: bool = True,
) -> Run:
    """Integrate dθ/dt = −∇loss from time 0, with one record at each of `times`.

    Up to 2,000 parameters it uses LSODA with the exact Hessian, and above that DOP853.
    """
    setup = checked_setup(net, task, free, rtol=as_positive("rtol", rtol))
    return Run(setup, integrate(setup, None, times, progress))
