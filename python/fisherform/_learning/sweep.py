"""Many training runs, in series or on an executor."""

from __future__ import annotations

import tempfile
import uuid
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._model.network import Network
from .._model.tasks import Dataset, Task, TeacherStudent
from .._support.arrays import as_mask, as_seed, require_type
from .._support.errors import EarlyStopWarning
from .._support.progress import progress_bar
from ..activations import _warning_once
from .history import Keep, Outcome, Setup
from .optimizers import OPTIMIZERS, Optimizer
from .recording import Record, recorded_steps, remembered
from .run import EARLY_STOPS, Run
from .stepping import Callback, Leg, as_steps, take_steps


@dataclass(frozen=True)
class FailedRun:
    """Stands in a sweep for a run that raised `error`, or that Ctrl-C left unbegun."""

    error: BaseException
    stop_reason: str = "failed"


def _raise_if_present(stop_file: Path) -> None:
    if stop_file.exists():
        raise KeyboardInterrupt


def _train_one(setup: Setup, leg: Leg, stop_file: Path | None) -> Outcome | None:
    # Only the history travels back, so that all runs share one task.
    require_type("each of starts", setup.start, Network)
    if stop_file is None:
        return take_steps(setup, None, leg, False)
    if stop_file.exists():
        return None
    return take_steps(setup, None, leg, False, partial(_raise_if_present, stop_file))


def _stop_workers(futures: list[Future[Outcome | None]], stop_file: Path) -> None:
    """An executor cannot stop what has begun, but a file is seen by any thread or local process."""
    running = [future for future in futures if not future.cancel()]
    stop_file.touch()

    def tidy(_: object = None) -> None:
        if all(future.done() for future in running):
            stop_file.unlink(missing_ok=True)

    for future in running:
        future.add_done_callback(tidy)
    wait(running, timeout=0.8)
    tidy()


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
    keep: Keep = "parameters",
    stop_loss: float | None = None,
    stop_gradient: float | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> list[Run | FailedRun]:
    """Train from each of `starts`. Repeat a start, as in `[net] * 100`, to sweep over seeds.

    The seed of run i, `run.seed`, depends only on (seed, i), so every executor gives the same runs.
    A run that fails, or that Ctrl-C leaves unbegun, is a `FailedRun` in its place in the list. If
    all fail, the first error is raised.
    """
    require_type("task", task, TeacherStudent, Dataset)
    require_type("optimizer", optimizer, *OPTIMIZERS)
    if isinstance(starts, Network):
        raise TypeError(
            "starts must be a list of networks; to sweep over seeds, pass [net] * count"
        )
    steps, seed, mask = as_steps(steps), as_seed(seed), as_mask(free)
    leg = Leg(steps, recorded_steps(record, steps), stop_loss, stop_gradient, callback)
    setups = [
        Setup(
            start,
            task._ordered(getattr(start, "feature_names", None)),
            mask,
            optimizer,
            _seed_of_run(seed, i),
            record=remembered(record),
            keep=keep,
        )
        for i, start in enumerate(starts)
    ]
    unbegun = FailedRun(KeyboardInterrupt(), "interrupted")
    runs: list[Run | FailedRun] = [unbegun] * len(setups)
    futures: list[Future[Outcome | None]] = []
    stop_file = None if executor is None else _unused_path()

    def collect(i: int) -> None:
        try:
            while futures and not wait([futures[i]], timeout=0.1).done and not futures[i].done():
                pass  # an endless wait would miss a Ctrl-C that another thread receives
            outcome = futures[i].result() if futures else _train_one(setups[i], leg, None)
            runs[i] = unbegun if outcome is None else Run._of(setups[i], outcome)
        except Exception as error:
            runs[i] = FailedRun(error)

    try:
        if executor is not None:
            futures.extend(executor.submit(_train_one, setup, leg, stop_file) for setup in setups)
        with _warning_once(), progress_bar("sweep", len(setups), progress) as bar:
            for i in range(len(setups)):
                collect(i)
                if runs[i].stop_reason == "interrupted":
                    raise KeyboardInterrupt
                bar.update()
    except KeyboardInterrupt:
        if stop_file is not None:
            _stop_workers(futures, stop_file)
        for i, future in enumerate(futures):
            ended = runs[i] is unbegun and future.done() and not future.cancelled()
            if ended and not isinstance(future.exception(), KeyboardInterrupt):
                collect(i)
    _report(runs)
    return runs


def _unused_path() -> Path:
    return Path(tempfile.gettempdir(), f"fisherform-stop-{uuid.uuid4().hex}")


def _report(runs: list[Run | FailedRun]) -> None:
    errors = [r.error for r in runs if isinstance(r, FailedRun) and r.stop_reason == "failed"]
    if errors and len(errors) == len(runs) and not any(hasattr(error, "run") for error in errors):
        raise errors[0]
    early = Counter(r.stop_reason for r in runs if r.stop_reason in (*EARLY_STOPS, "failed"))
    if early:
        counts = ", ".join(f"{count} {reason}" for reason, count in early.items())
        cause = f". The first error: {errors[0]!r}" if errors else ""
        message = f"{early.total()} of {len(runs)} runs stopped early: {counts}{cause}"
        warnings.warn(EarlyStopWarning(message, runs), stacklevel=3)


def _seed_of_run(seed: int, index: int) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(index,)).generate_state(1, np.uint64)[0])
