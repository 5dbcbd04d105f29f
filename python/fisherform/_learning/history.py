"""The plain data of a run: how it was set up, and what it recorded."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .._model.network import Network
from .._model.tasks import Task
from .._support.arrays import Array, Flags
from .optimizers import Optimizer


@dataclass(frozen=True, eq=False)
class Setup:
    """A flow has no optimizer, and only a flow has a tolerance."""

    start: Network
    task: Task
    free: Flags | None
    optimizer: Optimizer | None = None
    seed: int = 0
    rtol: float | None = None


@dataclass(frozen=True, eq=False)
class History:
    """`clock` counts steps, or time in a flow. A row of `crossings` is (clock, unit, output)."""

    clock: Array
    parameters: Array
    loss: Array
    crossings: Array
    stop_reason: str
    optimizer_state: Array = field(default_factory=lambda: np.empty((0, 0)))

    def followed_by(self, later: History) -> History:
        new = later.clock > self.clock[-1]
        return History(
            np.concatenate([self.clock, later.clock[new]]),
            np.concatenate([self.parameters, later.parameters[new]]),
            np.concatenate([self.loss, later.loss[new]]),
            np.concatenate([self.crossings, later.crossings]),
            later.stop_reason,
            later.optimizer_state,
        )
