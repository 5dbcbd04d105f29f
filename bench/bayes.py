"""Measured learning coefficients against the known ones, and beside SGLD."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import erf

import fisherform as ff
from fisherform import bayes

from .measure import duration, table, timed

SGLD_STEPS = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 2e-3)
Rows = Iterator[list[object]]
POSITIVE, JEFFREYS = bayes.Positive(), bayes.Jeffreys()
ZERO, ONE = ff.Network([[0]], [0]), ff.Network([[0.6]], [0.8])
BIASED = ff.Network([[0.6], [-0.9]], [0.8, 1.1], [0.3, 0.6], [0.2])
# A name, the teacher, the prior and the widths.
CASES = [
    ("Zero teacher", ZERO, POSITIVE, range(1, 10)),
    ("One-unit teacher", ONE, POSITIVE, (2, 3, 4)),
    ("Zero teacher, two inputs", ff.Network([[0, 0]], [0]), POSITIVE, (1, 2)),
    ("Zero teacher, two outputs", ff.Network([[0]], [[0], [0]]), POSITIVE, (1, 2, 3)),
    ("Zero teacher, Jeffreys", ZERO, JEFFREYS, (1, 2, 3)),
    ("Regular teacher with biases", BIASED, POSITIVE, (2,)),
    ("Zero teacher, tanh", ff.Network([[0]], [0], activation="tanh"), POSITIVE, (4,)),
]
REFERENCE = {1: 10.915693096, 2: 16.270974756}  # F₀(1e12) for the zero teacher, by quadrature


def task(teacher: ff.Network) -> ff.TeacherStudent:
    return ff.TeacherStudent(teacher, ff.Gaussian(1), noise_variance=1)


def exact(teacher: ff.Network, K: int, prior: object) -> bayes.KnownCoefficient:
    sizes = teacher.input_size, K, teacher.output_size, teacher.hidden_units * int(teacher.w.any())
    biased = teacher.bias is not None
    return bayes.known_coefficient(*sizes, prior, bias=biased, output_bias=biased)


def coefficients() -> Rows:
    for name, teacher, prior, widths in CASES:
        for K in widths:
            seconds, found = timed(
                partial(bayes.learning_coefficient, task(teacher), K, prior, progress=False)
            )
            known = exact(teacher, K, prior)
            errors = f"{found.value - known.value:+.4f}", f"{found.stderr:.4f}"
            orders = f"{found.multiplicity or '?'} ({known.multiplicity or '?'})"
            yield [name, K, known.value, *errors, orders, duration(seconds)]


def free_energies() -> Rows:
    for K, truth in REFERENCE.items():
        seconds, found = timed(partial(bayes.free_energy, task(ZERO), K, 1e12))
        yield [K, f"{truth:.3f}", f"{found.value:.3f} ± {found.stderr:.3f}", duration(seconds)]


def coverage() -> Rows:
    zero = task(ZERO)
    for name, truth, estimate in [
        ("F₀(1e12), K = 2", REFERENCE[2], partial(bayes.free_energy, zero, 2, 1e12)),
        ("λ, K = 1", 1 / 2, partial(bayes.learning_coefficient, zero, 1)),
        ("λ, K = 2", 2 / 3, partial(bayes.learning_coefficient, zero, 2)),
        (
            "λ, K = 1, Jeffreys",
            1,
            partial(bayes.learning_coefficient, zero, 1, JEFFREYS, particles=300),
        ),
    ]:
        found = [estimate(seed=seed, progress=False) for seed in range(20)]
        yield [name, sum(abs(each.value - truth) <= 2 * each.stderr for each in found)]


def sgld_data(K: int, n: int) -> np.ndarray:
    """X and y from the zero teacher."""
    return np.random.default_rng([K, n]).normal(size=(2, n))


def sgld(
    K: int, n: int = 10_000, step: float = 2e-4, steps: int = 10_000, localization: float = 1
) -> tuple[float, float]:
    """The usual nβ·(E[L] − L(θ*)) at β = 1/log n: 16 chains from θ* = 0, batches of 256."""
    rng = np.random.default_rng(K)
    X, y = sgld_data(K, n)
    (a, b), gain, excess = np.zeros((2, 16, K)), n / np.log(n), []
    for _ in range(steps):
        rows = rng.integers(n, size=256)
        h = b[..., None] * X[rows] / 2**0.5
        value = erf(h)
        residual = np.einsum("ck,ckt->ct", a, value) - y[rows]
        excess.append((residual**2 - y[rows] ** 2).mean(axis=1) / 2)
        slope = (2 / np.pi) ** 0.5 * np.exp(-h * h) * X[rows] * a[..., None]
        for layer, derivative in [(b, slope), (a, value)]:
            drift = (
                gain * np.einsum("ct,ckt->ck", residual, derivative) / len(rows)
                + localization * layer
            )
            layer += step**0.5 * rng.normal(size=layer.shape) - step / 2 * drift
    chains = gain * np.mean(excess[steps // 4 :], axis=0)
    return chains.mean(), chains.std(ddof=1) / 4


def beside_sgld() -> Rows:
    """SGLD is given the step that comes closest to the truth, and is timed for that step alone."""
    for K in (1, 2, 4):
        truth = exact(ZERO, K, POSITIVE).value
        ours, found = timed(partial(bayes.learning_coefficient, task(ZERO), K, progress=False))
        runs = {step: timed(partial(sgld, K, step=step)) for step in SGLD_STEPS}
        misses = {step: value - truth for step, (_, (value, _)) in runs.items()}
        best = min(misses, key=lambda step: abs(misses[step]))
        theirs, (_, stderr) = runs[best]
        yield [
            *(K, truth, f"{found.value - truth:+.4f}", duration(ours)),
            *(f"{best:g}", f"{misses[best]:+.2f} ± {stderr:.2f}", duration(theirs)),
            f"{min(misses.values()):+.2f} to {max(misses.values()):+.2f}",
        ]


def local_beside_sgld(n: int = 10_000) -> Rows:
    """One unit at zero, on SGLD's own data set. Two parameters allow a direct quadrature."""
    X, y = sgld_data(1, n)
    a = b = np.linspace(-0.6, 0.6, 801)
    value = erf(np.outer(b, X) / 2**0.5)
    energy = (np.outer(a * a, (value**2).sum(1)) / 2 - np.outer(a, value @ y)) / np.log(n)
    truth = np.average(energy, weights=np.exp(-energy - 50 * np.add.outer(a * a, b * b)))
    seconds, found = timed(partial(bayes.llc, ff.Dataset(X, y, 1), ZERO, n, progress=False))
    results = [("llc", seconds, (found.value, found.stderr))]
    for step in (3e-3, 1e-3, 1e-4):
        job = partial(sgld, 1, n, step, localization=100)
        results.append((f"SGLD, step {step:g}", *timed(job)))
    for name, seconds, (value, stderr) in results:
        yield [name, f"{truth:.4f}", f"{value - truth:+.4f} ± {stderr:.4f}", duration(seconds)]


def local_coefficients() -> Rows:
    rng, gain = np.random.default_rng(0), 1e6 / np.log(1e6)
    for k, n, spare in [(1, 1, 0), (2, 4, 0), (4, 24, 0), (2, 4, 2), (4, 29, 6)]:
        J = np.vstack([1.5 * np.linalg.qr(rng.normal(size=(n, k)))[0].T, np.zeros((spare, n))])
        net = ff.Network(J, np.r_[rng.uniform(1, 2, k), np.zeros(spare)])
        a = gain * np.linalg.eigvalsh(ff.Fisher(net, ff.Gaussian(1)).dense())
        seconds, found = timed(partial(bayes.llc, task(net), net, 1e6, progress=False))
        quadratic, measured = (a / (a + 100)).sum() / 2, f"{found.value:.3f} ± {found.stderr:.3f}"
        yield [len(a), spare, f"{quadratic:.3f}", measured, duration(seconds)]


def main() -> None:
    table(
        "Learning coefficients",
        "Case | K | λ | Error | Standard error | m (known) | Time",
        coefficients(),
    )
    table("F₀(1e12), zero teacher", "K | Quadrature | Measured | Time", free_energies())
    table("Coverage by ±2 standard errors, zero teacher", "Estimate | Seeds, of 20", coverage())
    table(
        "Beside SGLD, zero teacher",
        "K | λ | Our error | Time | SGLD's best step | Its error | Time | Errors over all steps",
        beside_sgld(),
    )
    table(
        "llc at n = 1e6",
        "Parameters | Spare units | ½Σ a/(a + 100) | Measured | Time",
        local_coefficients(),
    )
    table(
        "llc beside SGLD, at a singular point with n = 1e4",
        "Sampler | Quadrature | Error | Time",
        local_beside_sgld(),
    )
