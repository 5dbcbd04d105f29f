"""The time of a solve over k and n, beside SciPy's Cholesky and our own other methods.

It takes about a quarter of an hour, and saves the picture wide_map.png.
"""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

import fisherform as ff

from .measure import duration, ratio, table, timed
from .problems import Array
from .wide import DAMPING, HEADER, Case, name_of, solve, solves

UNITS, INPUTS = [16, 64, 256, 1024, 4096, 16384], [1, 2, 4, 8, 16, 32, 64, 256, 1024]
METHODS = ["cholesky", "low_rank", "cg-low_rank", "cg-hermite", "cg-kronecker"]
LONGEST = 60.0
LARGEST_DENSE = 15_000  # the threaded Cholesky in the wheels of SciPy crashes at 16,640 rows


@dataclass(frozen=True)
class Cell:
    case: Case
    method: str
    seconds: float
    scipy: float  # infinite where the matrix is too large
    best_method: str
    best: float


def by_scipy(net: ff.Network, inputs: ff.Gaussian, g: Array) -> Array:
    matrix = ff.Fisher(net, inputs).dense()
    matrix.flat[:: len(g) + 1] += DAMPING
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, g, check_finite=False))


def within(limit: float, job: Callable[[], Any]) -> tuple[float, Any]:
    """The least time of a few runs, and the result; or infinity if it fails or takes too long."""

    def stop(*_: object) -> None:
        raise TimeoutError

    before, times, result = signal.signal(signal.SIGALRM, stop), [np.inf], None
    with suppress(TimeoutError, ff.ConvergenceError, MemoryError, ValueError):
        try:
            while len(times) < 6 and sum(times[1:]) < 0.2:
                signal.setitimer(signal.ITIMER_REAL, limit)
                seconds, result = timed(job)
                times.append(seconds)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)
    return min(times), result


def measure(case: Case) -> Cell | None:
    problem = case.problem()
    seconds, result = within(LONGEST, partial(solve, *problem))
    if result is None:
        return None
    size, chosen = len(problem[2]), name_of(result[1])
    times = {chosen: seconds}
    for method in METHODS:
        # Another method is of interest only while it is quicker.
        if method != chosen and (method != "cholesky" or size <= LARGEST_DENSE):
            times[method] = within(seconds + 0.01, partial(solve, *problem, method))[0]
    scipy = within(1e3, partial(by_scipy, *problem))[0] if size <= LARGEST_DENSE else np.inf
    best = min(times, key=times.__getitem__)
    return Cell(case, chosen, seconds, scipy, best, times[best])


def rows(cells: list[Cell], units: Sequence[int], inputs: Sequence[int]) -> Iterator[list[object]]:
    for n in inputs:
        for k in units:
            if (cell := measure(Case(k, n))) is None:
                yield [Case(k, n), "", "over a minute", "", "", ""]
                break
            cells.append(cell)
            against = ratio(cell.scipy / cell.seconds) if cell.scipy < np.inf else "too large"
            best = [cell.best_method, ratio(cell.seconds / cell.best)]
            yield [cell.case, cell.method, duration(cell.seconds), against, *best]


def draw(cells: list[Cell], path: str) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    seconds = np.full((len(UNITS), len(INPUTS)), np.nan)
    ax = Figure(figsize=(11, 5.5), layout="constrained").subplots()
    for cell in cells:
        row, column = UNITS.index(cell.case.k), INPUTS.index(cell.case.n)
        seconds[row, column] = cell.seconds
        lines = [duration(cell.seconds), cell.method]
        if cell.scipy < np.inf:
            lines.append(f"SciPy × {ratio(cell.scipy / cell.seconds)}")
        ax.text(column, row, "\n".join(lines), ha="center", va="center", fontsize=8)
    norm = LogNorm(1e-5, 1e3)
    ax.imshow(seconds, origin="lower", aspect="auto", cmap="YlOrRd", norm=norm, alpha=0.7)
    ax.set_xticks(range(len(INPUTS)), list(map(str, INPUTS)))
    ax.set_yticks(range(len(UNITS)), list(map(str, UNITS)))
    ax.set(xlabel="inputs n", ylabel="units k", title="One solve, set-up included")
    ax.figure.savefig(path, dpi=100)


def main(units: Sequence[int] = UNITS, inputs: Sequence[int] = INPUTS) -> None:
    cells: list[Cell] = []
    header = "k, n | Method | Time | SciPy ÷ ours | Best method | Ours ÷ best"
    table("Map of solves", header, rows(cells, units, inputs))
    draw(cells, "wide_map.png")
    if inputs == INPUTS:
        table("The hardest size", HEADER, solves({Case(4096, 64, isotropic=True): ""}))
