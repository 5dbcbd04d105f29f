"""Timing, peak memory and tables."""

import multiprocessing
import statistics
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[], Any]


def _turns(jobs: Sequence[Job], rounds: int, rest: float) -> list[list[float]]:
    """Each job's seconds in each round. The jobs take turns, so they share the machine's mood."""
    calls = [max(1, int(0.05 / min(timeit.repeat(job, number=1, repeat=2)))) for job in jobs]
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, count, record in zip(jobs, calls, times, strict=True):
            time.sleep(rest)  # lets the last contestant's threads stop spinning
            record.append(timeit.timeit(job, number=count) / count)
    return times


def race(*jobs: Job, rounds: int = 5, rest: float = 0.15) -> list[float]:
    """Each job's median time in seconds."""
    return [statistics.median(record) for record in _turns(jobs, rounds, rest)]


def best_of(*jobs: Job, rounds: int = 5, rest: float = 0.15) -> list[float]:
    """Each job's least time, for those that fill new memory.

    A virtual machine hands freed pages to its host, and may stall whoever takes them next.
    """
    return [min(record) for record in _turns(jobs, rounds, rest)]


def timed(job: Job) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _measured(job: Job) -> tuple[float, float]:
    seconds, _ = timed(job)
    kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return seconds, int(kilobytes) * 1024 / 1e6


def in_new_process(job: Job) -> tuple[float, float]:
    """The job's seconds, and the peak resident MB of a new interpreter that runs it (Linux)."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job).result()


def error(actual: Any, expected: Any) -> str:
    """The largest error, relative to the largest entry."""
    return f"{float(np.abs(np.asarray(actual) - expected).max() / np.abs(expected).max()):.0e}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def ratio(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def table(title: str, header: str, rows: Iterable[Iterable[object]]) -> None:
    """`header` holds the column names, separated by bars."""
    print(f"\n### {title}\n\n| {header} |\n|{'---|' * (header.count('|') + 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
