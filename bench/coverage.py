"""Do the standard errors of λ, and of the evidence, cover the truth? It takes 10 minutes."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import fisherform as ff
from fisherform import bayes

from .measure import duration, table, timed

WHITE, SHIFTED, POSITIVE = ff.Gaussian(1), ff.Gaussian(1, 1), bayes.Positive()
MIXTURE = ff.GaussianMixture([0.3, 0.7], [ff.Gaussian(0.5, -1), ff.Gaussian(1, 0.5)])
SKEWED = ff.Gaussian([[1, 0.6], [0.6, 2]], [0.5, -0.3])


class Case(NamedTuple):
    """`units` is the number that the teacher's function needs."""

    name: str
    teacher: ff.Network
    K: int
    units: int = 0
    inputs: Any = WHITE
    prior: Any = POSITIVE

    def known(self) -> bayes.KnownCoefficient:
        net = self.teacher
        return bayes.known_coefficient(
            *(net.input_size, self.K, net.output_size, self.units, self.prior),
            bias=net.bias is not None,
            output_bias=net.output_bias is not None,
            activation=net.activation,
        )

    def measure(self, seed: int, **options: Any) -> bayes.LearningCoefficient:
        task = ff.TeacherStudent(self.teacher, self.inputs, 1)
        return bayes.learning_coefficient(task, self.K, self.prior, seed, progress=False, **options)


def linear(M: int, K: int, N: int, rank: int, inputs: Any = WHITE) -> Case:
    rng = np.random.default_rng([M, K, N, rank])
    J, w = rng.uniform(-1, 1, (max(rank, 1), M)), rng.normal(size=(N, max(rank, 1))) * (rank > 0)
    teacher = ff.Network(J, w, activation="identity")
    return Case(f"Linear, {M} → {N}, rank {rank}", teacher, K, rank, inputs)


def varied() -> Iterator[Case]:
    net, zero, one = ff.Network, ff.Network([[0]], [0]), ff.Network([[0.6]], [0.8])
    for K in (1, 2, 3, 4):
        yield Case("Zero, mean 1", zero, K, 0, SHIFTED)
        yield Case("Zero, mixture", zero, K, 0, MIXTURE)
    yield Case("Zero, mean 3", zero, 4, 0, ff.Gaussian(0.25, 3))
    yield Case("Zero, tanh, mean 1", net([[0]], [0], activation="tanh"), 2, 0, SHIFTED)
    yield Case("Zero, two outputs, mixture", net([[0]], [[0], [0]]), 2, 0, MIXTURE)
    for K in (2, 3):
        yield Case("One unit, mean 1", one, K, 1, SHIFTED)
        yield Case("Duplicates that cancel", net([[0.3], [0.3]], [0.7, -0.7]), K)
        yield Case("A split unit", net([[0.6], [-0.6]], [0.5, -0.3]), K, 1)
    yield Case("Opposites that cancel, tanh", net([[0.5], [-0.5]], [1, 1], activation="tanh"), 1)
    yield Case("Idle and zero units", net([[0.6], [5], [0]], [0.8, 0, 1]), 2, 1, MIXTURE)
    yield Case("Box 1e4", zero, 2, prior=bayes.Positive(1, 1e4))
    yield Case("Box 1e-4", zero, 3, prior=bayes.Positive(1e3, 1e-4))
    yield Case("Box 100, one unit", one, 2, 1, prior=bayes.Positive(0.01, 100))
    yield Case("Variance 1e6", zero, 2, 0, ff.Gaussian(1e6))
    yield Case("Jeffreys, mean 1", zero, 1, 0, SHIFTED, bayes.Jeffreys())
    yield Case("Jeffreys", zero, 2, prior=bayes.Jeffreys())
    for K in (1, 2):
        yield Case("Zero, two inputs with means", net([[0, 0]], [0]), K, 0, SKEWED)
    for activation in ("gelu", "sigmoid", "softplus", "tanh"):
        yield Case(f"Regular, {activation}", net([[0.7]], [1], [0.3], [0.2], activation), 1, 1)
    yield Case(
        "Regular, gelu, two inputs", net([[0.7, -0.4]], [1], None, None, "gelu"), 1, 1, SKEWED
    )
    yield Case("Regular, four inputs", net([[0.5, -0.2, 0.1, 0.3]], [1]), 1, 1)
    yield Case("Regular, two units", net([[0.3], [0.9]], [1, -1]), 2, 2, SHIFTED)
    for sizes in [
        (1, 2, 1, 0),
        (2, 1, 2, 0),
        (2, 2, 1, 0),
        (2, 2, 2, 1),
        (2, 3, 2, 2),
        (2, 2, 3, 1),
    ]:
        yield linear(*sizes, SKEWED if sizes[0] == 2 else MIXTURE)


def reduced_rank() -> Iterator[Case]:
    for M, K, N, rank in product((1, 2, 3), (1, 2, 3), (1, 2, 3), range(4)):
        if rank <= min(M, K, N):
            yield linear(M, K, N, rank)


def rows(cases: Iterator[Case], **options: Any) -> Iterator[list[object]]:
    scores, wrong = [], 0
    for seed, case in enumerate(cases):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            seconds, found = timed(partial(case.measure, seed, **options))
        known = case.known()
        scores.append(abs(found.value - known.value) / found.stderr)
        wrong += None not in (found.multiplicity, known.multiplicity) and (
            found.multiplicity != known.multiplicity
        )
        errors = f"{found.value - known.value:+.4f}", f"{found.stderr:.4f}"
        orders = f"{found.multiplicity or '?'} ({known.multiplicity or '?'})"
        name = case.name + " (warns)" * bool(caught)
        yield [name, case.K, known.value, *errors, orders, duration(seconds)]
    covered = f"{np.sum(np.array(scores) <= 2)} of {len(scores)} within 2"
    yield ["All", "", "", covered, f"the worst {max(scores):.1f}", f"{wrong} wrong", ""]


def evidence(seeds: int = 20) -> Iterator[list[object]]:
    from sklearn.datasets import load_diabetes
    from sklearn.preprocessing import scale

    truth = 496.08  # by importance sampling: see tests/bayes_oracles.py
    data = ff.Dataset(*map(scale, load_diabetes(return_X_y=True)), 0.5)
    options = {"activation": "tanh", "bias": True, "output_bias": True, "progress": False}
    seconds, found = timed(
        lambda: [bayes.stochastic_complexity(data, 1, seed=s, **options) for s in range(seeds)]
    )
    values, errors = np.array([(each.value, each.stderr) for each in found]).T
    covered = f"{np.sum(abs(values - truth) <= 2 * errors)} of {seeds}"
    yield [
        covered,
        f"{values.mean() - truth:+.3f}",
        f"{errors.max():.2f}",
        duration(seconds / seeds),
    ]


def main() -> None:
    header = "Case | K | λ | Error | Standard error | m (known) | Time"
    table("Coverage of λ", header, rows(varied()))
    table("Reduced-rank regression", header, rows(reduced_rank()))
    table(
        "F(Xⁿ) of one tanh unit on the diabetes data",
        "Within 2 standard errors | Mean error | Largest standard error | Time",
        evidence(),
    )
