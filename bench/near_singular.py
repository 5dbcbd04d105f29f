"""What more digits cost near a singularity, and the exact split."""

from functools import partial

import numpy as np

import fisherform as ff

from .closed_forms import numpy_fim
from .measure import duration, race, ratio, table, timed
from .problems import Array, normal, weights


def near_overlap(
    k: int, n: int, gap: float, activation: str = "erf"
) -> tuple[ff.Network, ff.Gaussian]:
    J, w, cov = weights(k, n)
    J[1] = J[0] + gap * J[1] / np.linalg.norm(J[1])
    return ff.Network(J, w, activation=activation), ff.Gaussian(cov)


def rcond(net: ff.Network, inputs: ff.Gaussian) -> float:
    return ff.Fisher(net, inputs).rcond()


def solve(net: ff.Network, inputs: ff.Gaussian, g: Array, damping: float) -> Array:
    return ff.Fisher(net, inputs).solve(g, damping)


def small_spectra() -> None:
    rows = []
    for activation, gap in [("erf", 1e-2), ("erf", 1e-6), ("relu", 1e-4), ("tanh", 1e-2)]:
        model = near_overlap(6, 2, gap, activation)
        ours, numpy = race(
            partial(rcond, *model), partial(np.linalg.eigvalsh, ff.Fisher(*model).dense())
        )
        rows.append([activation, gap, f"{rcond(*model):.0e}", duration(ours), ratio(ours / numpy)])
    table(
        "A new Fisher and its rcond at (6, 2), with two units close",
        "Activation | Distance | rcond | Time | Over NumPy's eigvalsh of F",
        rows,
    )


def split_solves() -> None:
    J, w, cov = weights(3, 600)
    net, g = ff.Network(J, w), normal(J.size + 3)
    cases = {
        "Σ = I": (ff.Gaussian(1), 0.0),
        "Σ = I, damped": (ff.Gaussian(1), 1e-3),
        "Diagonal Σ": (ff.Gaussian(np.diag(cov)), 0.0),
        "Full Σ": (ff.Gaussian(cov), 0.0),
    }
    numpy, *ours = race(
        partial(numpy_fim, *weights(6, 2), by_products=False),
        *(partial(solve, net, inputs, g, damping) for inputs, damping in cases.values()),
    )
    table(
        "A new Fisher and a solve at (3, 600)",
        "Inputs | Time | Over NumPy's closed form at (6, 2)",
        (
            [name, duration(time), ratio(time / numpy)]
            for name, time in zip(cases, ours, strict=True)
        ),
    )


def large_spectra() -> None:
    rows = []
    for k in (14, 22, 31):
        fisher = ff.Fisher(*near_overlap(k, k, 1e-3))
        times = [timed(partial(job, digits=33))[0] for job in (fisher.logdet, fisher.rcond)]
        rows.append([fisher.shape[0], *map(duration, times)])
    table("Double-double, with two units 0.001 apart", "Parameters | logdet | rcond", rows)


def main() -> None:
    small_spectra()
    split_solves()
    large_spectra()
