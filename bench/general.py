"""What means, biases and tanh cost, beside the paper's model."""

from functools import partial

import fisherform as ff

from .measure import duration, race, table, timed
from .operator import DAMPING, RTOL
from .problems import normal, weights


def model(k: int, activation: str, shifted: bool) -> tuple[ff.Network, ff.Gaussian]:
    J, w, cov = weights(k, k)
    biases, mean = ((normal(2, k)[0], 0.5), normal(2, k)[1]) if shifted else ((None, None), None)
    return ff.Network(J, w, *biases, activation), ff.Gaussian(cov, mean)


def dense(net: ff.Network, inputs: ff.Gaussian) -> None:
    ff.Fisher(net, inputs).dense()


def solve(net: ff.Network, inputs: ff.Gaussian) -> int:
    g = normal(net.parameters.size)
    _, info = ff.Fisher(net, inputs).solve(g, DAMPING, RTOL, return_info=True, progress=False)
    return info.iterations


def million() -> list[str]:
    (plain, few), (shifted, many) = (
        timed(partial(solve, *model(1024, "erf", shifted))) for shifted in (False, True)
    )
    return [duration(plain), str(few), duration(shifted), str(many), f"{shifted / plain:.2f}"]


def main() -> None:
    kinds = [(activation, shifted) for activation in ("erf", "tanh") for shifted in (False, True)]
    fills = race(*(partial(dense, *model(64, *kind)) for kind in kinds))
    solves = race(*(partial(solve, *model(256, *kind)) for kind in kinds), rounds=3)
    rows = (
        [
            activation + ", mean and biases" * shifted,
            duration(fill),
            f"{fill / fills[0]:.2f}",
            duration(seconds),
            f"{seconds / solves[0]:.2f}",
        ]
        for (activation, shifted), fill, seconds in zip(kinds, fills, solves, strict=True)
    )
    table("General models", "Model | Dense, k = n = 64 | Ratio | Solve, k = n = 256 | Ratio", rows)
    header = "erf | Iterations | With a mean and biases | Iterations | Ratio"
    table("Solve, k = n = 1024", header, [million()])
