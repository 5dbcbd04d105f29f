"""The order-parameter equations, beside the time to simulate them."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fisherform as ff

from .measure import duration, ratio, table, timed

N = 500
# The activation, K = M, whether the gradient is natural, η and the last time.
CASES = [
    ("erf", 4, False, 1.0, 1500),
    ("erf", 4, True, 0.05, 600),
    ("relu", 4, False, 0.3, 300),
    ("tanh", 2, False, 1.0, 400),
    ("gelu", 2, False, 0.5, 200),
]


def curves() -> Iterator[list[object]]:
    for activation, K, natural, eta, end in CASES:
        rng = np.random.default_rng(0)
        B = np.linalg.qr(rng.normal(size=(N, K)))[0].T
        teacher, net = (
            ff.Network(J, np.ones(K), activation=activation)
            for J in (B, rng.normal(size=(K, N)) * 0.5 / N**0.5)
        )
        task, times = ff.TeacherStudent(teacher, ff.Gaussian(1)), np.linspace(0, end, 301)
        solve = partial(ff.online.flow, ff.online.State.of(net, task), natural=natural)
        solve([1e-3], eta)  # loads SciPy
        ours, path = timed(partial(solve, times, eta, progress=False))
        rule = (
            ff.NaturalGradient(eta / N, 1, damping=0, line_search=False)
            if natural
            else ff.GradientDescent(eta / N, 1)
        )
        steps = end * N // (100 if natural else 1)
        train = partial(ff.train, net, task, rule, steps, net.mask(w=False), progress=False)
        simulated = timed(train)[0] * end * N / steps
        yield [
            f"{activation}, {'natural' if natural else 'SGD'}",
            K,
            f"{path.loss[15]:.2g} → {path.loss[-1]:.0e}",
            duration(ours),
            duration(simulated) + " (from 1% of the steps)" * natural,
            ratio(simulated / ours),
        ]


def main() -> None:
    table(
        "Online learning: one curve through its plateau",
        f"Rule | K = M | Loss | Equations | One simulation, n = {N} | Ratio",
        curves(),
    )
