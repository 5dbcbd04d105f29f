"""Drives the core's step loop."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._support.arrays import as_array, as_integer, as_non_negative
from .._support.native import core
from .._support.progress import progress_bar
from ..activations import _warning_once
from .history import History, Setup

Record = Literal["linear", "log", "final"] | ArrayLike
_MOST_RECORDS = 10**7


def recorded_steps(record: Record, steps: int) -> list[int]:
    """Which of the next `steps` steps to record, counted from now. The last always is."""
    if isinstance(record, str):
        if record == "final":
            return []
        if record == "linear":
            return recorded_steps(max(1, -(-steps // 1000)), steps)
        if record == "log":
            return [0, *sorted({round(step) for step in np.geomspace(1, max(steps, 1), 200)})]
        raise ValueError(
            f"record must be 'linear', 'log', 'final', an interval or step numbers, not {record!r}"
        )
    if np.ndim(record) == 0:
        interval = as_integer("record", record, least=1)
        if steps // interval > _MOST_RECORDS:
            raise MemoryError(
                f"record={interval} would keep {steps // interval} records; pass a longer interval"
            )
        return list(range(0, steps, interval))
    chosen = np.unique(as_array("record", record, 1))
    return [as_integer("each step in record", step, 0, steps) for step in chosen]


@_warning_once()
def take_steps(
    setup: Setup,
    past: History | None,
    steps: int,
    record: Record,
    stop_loss: float | None,
    progress: bool,
) -> History:
    """The history of `steps` more steps, from the start or from the end of `past`."""
    assert setup.optimizer is not None
    optimizer, steps = setup.optimizer, as_integer("steps", steps, 0, 2**52)
    net = setup.start if past is None else setup.start.with_parameters(past.parameters[-1])
    first = 0 if past is None else int(past.clock[-1])
    schedule = core.Schedule(
        first,
        first + steps,
        [first + step for step in recorded_steps(record, steps)],
        None if stop_loss is None else as_non_negative("stop_loss", stop_loss),
        setup.seed,
    )
    learner = core.Learner(
        net._core, setup.task._core, setup.free, optimizer.learning_rate, optimizer.batch_size or 0
    )
    state = np.empty((0, 0)) if past is None else past.optimizer_state
    trainer = optimizer._trainer(learner, schedule, setup.task, net.input_size, state)
    try:
        with progress_bar("training", steps, progress) as bar:
            while (reason := trainer.advance(0.05)) is None:
                bar.update(trainer.step() - first - bar.n)
    except KeyboardInterrupt:
        reason = "interrupted"
    clock, parameters, loss, crossings, state = trainer.finish()
    return History(
        clock, parameters.reshape(len(clock), -1), loss, crossings.reshape(-1, 3), reason, state
    )
