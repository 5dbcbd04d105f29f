"""Many training runs, in series or on an executor."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._model.network import Network
from .._model.tasks import Dataset, Task, TeacherStudent
from .._support.arrays import as_integer, as_mask, as_non_negative, as_seed, require_type
from .._support.progress import progress_bar
from ..activations import _warning_once
from .history import History, Setup
from .optimizers import OPTIMIZERS, Optimizer
from .run import Run
from .stepping import Record, recorded_steps, take_steps


@dataclass(frozen=True)
class FailedRun:
    """Stands in a sweep for a run that raised `error`, or that Ctrl-C left undone."""

    error: BaseException
    stop_reason: str = "failed"


def _train_one(setup: Setup, steps: int, record: Record, stop_loss: float | None) -> History:
    # Only the history travels back, so that all runs share one task.
    require_type("each of starts", setup.start, Network)
    return take_steps(setup, None, steps, record, stop_loss, progress=False)


def sweep(
    starts: Iterable[Network],
    task: Task,
    optimizer: Optimizer,
    steps: int,
    seed: int = 0,
    executor: Executor | None = None,
    *,
    free: ArrayLike | None = None,
    record: Record = "linear",
    stop_loss: float | None = None,
    progress: bool = True,
) -> list[Run | FailedRun]:
    """Train from each of `starts`. Repeat a start, as in `[net] * 100`, to sweep over seeds.

    The seed of run i, `run.seed`, depends only on (seed, i), so every executor gives the same runs.
    A run that fails, or that Ctrl-C leaves undone, is a `FailedRun` in its place in the list.
    """
    require_type("task", task, TeacherStudent, Dataset)
    require_type("optimizer", optimizer, *OPTIMIZERS)
    if isinstance(starts, Network):
        raise TypeError(
            "starts must be a list of networks; to sweep over seeds, pass [net] * count"
        )
    steps, seed, mask = as_integer("steps", steps, least=0), as_seed(seed), as_mask(free)
    settings = (
        steps,
        record,
        None if stop_loss is None else as_non_negative("stop_loss", stop_loss),
    )
    recorded_steps(record, steps)  # a bad setting is an error now, not a failure of every run
    setups = [
        Setup(
            start,
            task._ordered(getattr(start, "feature_names", None)),
            mask,
            optimizer,
            _seed_of_run(seed, i),
        )
        for i, start in enumerate(starts)
    ]
    undone = FailedRun(KeyboardInterrupt(), "interrupted")
    runs: list[Run | FailedRun] = [undone] * len(setups)
    futures = (
        []
        if executor is None
        else [executor.submit(_train_one, setup, *settings) for setup in setups]
    )

    def collect(i: int) -> None:
        try:
            runs[i] = Run(
                setups[i], futures[i].result() if futures else _train_one(setups[i], *settings)
            )
        except Exception as error:
            runs[i] = FailedRun(error)

    try:
        with _warning_once(), progress_bar("sweep", len(setups), progress) as bar:
            for i in range(len(setups)):
                collect(i)
                if runs[i].stop_reason == "interrupted":
                    raise KeyboardInterrupt
                bar.update()
    except KeyboardInterrupt:
        for i, future in enumerate(futures):
            if (
                not future.cancel()
                and future.done()
                and not isinstance(future.exception(), KeyboardInterrupt)
            ):
                collect(i)
    return runs


def _seed_of_run(seed: int, index: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(index,)).generate_state(1, np.uint64)[0])
