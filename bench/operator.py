"""Products, solves and spectra that never form the matrix."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fisherform as ff

from .measure import duration, error, in_new_process, race, ratio, table, timed
from .problems import Array, normal, weights

DAMPING, RTOL = 1e-6, 1e-8
Rows = Iterator[list[object]]


def operator(J: Array, w: Array, cov: Array) -> ff.Fisher:
    return ff.Fisher(ff.Network(J, w), ff.Gaussian(cov))


def solve(model: tuple[Array, Array, Array], g: Array) -> tuple[Array, ff.SolveInfo]:
    """With all of the set-up."""
    return operator(*model).solve(g, DAMPING, RTOL, return_info=True)


def products() -> Rows:
    from .sampled import curvlinops_operators

    for k, n in [(1024, 1024), (4096, 64)]:
        model, v = weights(k, n), normal(k * n + k)
        fisher, sampled = operator(*model), curvlinops_operators(*model)[0]
        ours, gemm = race(partial(fisher.__matmul__, v), partial(np.matmul, normal(k, k), model[0]))
        theirs, estimate = timed(partial(sampled, v))
        yield [
            f"{k}, {n}",
            duration(ours),
            ratio(ours / gemm),
            ratio(theirs / ours),
            error(estimate, fisher @ v),
        ]


def solves() -> Rows:
    for k in (102, 324, 1024):  # ten times the parameters each
        model, g = weights(k, k), normal(k * k + k)
        ours, gemm = race(
            partial(solve, model, g), partial(np.matmul, normal(k, k), model[0]), rounds=3
        )
        x, info = solve(model, g)
        residual = np.linalg.norm(operator(*model) @ x + DAMPING * x - g) / np.linalg.norm(g)
        yield [
            k,
            f"{g.size:,}",
            duration(ours),
            ratio(ours / gemm),
            info.iterations,
            f"{residual:.0e}",
        ]


def solvers() -> Rows:
    from .closed_forms import jax_solve
    from .sampled import curvlinops_operators

    model, g = weights(64, 64), normal(4160)
    exact = np.linalg.solve(ff.fim(*model) + DAMPING * np.eye(len(g)), g)
    jobs = {
        "fisherform": lambda: solve(model, g)[0],
        "JAX, dense build and Cholesky": lambda: np.asarray(jax_solve(*model, g, DAMPING)),
        "curvlinops, 100 iterations": partial(curvlinops_operators(*model)[1], g, DAMPING),
    }
    times = race(*jobs.values(), rounds=3)
    for (name, job), seconds in zip(jobs.items(), times, strict=True):
        yield [name, duration(seconds), ratio(seconds / times[0]), error(job(), exact)]


def hard_cases() -> Rows:
    for k, n, length in [(256, 32, 1), (256, 8, 1), (1024, 4, 1), (64, 64, 0.1), (64, 64, 0.01)]:
        J, w, cov = weights(k, n)
        model, g = (length * J, w, cov), normal(k * n + k)
        try:
            iterations: object = (
                operator(*model)
                .solve(g, DAMPING, RTOL, method="cg", return_info=True)[1]
                .iterations
            )
        except ff.ConvergenceError as failure:
            iterations = f"fails at {failure.residual:.0e}"
        seconds, (_, info) = timed(partial(solve, model, g))
        yield [f"{k}, {n}", length, iterations, info.method, duration(seconds)]


def large_solve() -> None:
    solve(weights(1024, 1024), normal(1024 * 1025))


def wide_product(k: int) -> None:
    operator(*weights(k, 16)) @ normal(k * 17)


def whole_spectrum() -> None:
    net = ff.Network(*weights(64, 500)[:2])
    ff.Fisher(net, ff.Gaussian(1.0), net.mask(w=False)).eigenvalues()


def memory() -> Rows:
    for name, job in {
        "Solve, k = n = 1024": large_solve,
        "Product, k = 3,277, n = 16": partial(wide_product, 3277),
        "Product, k = 32,768, n = 16": partial(wide_product, 32768),
        "Whole spectrum, k = 64, n = 500, Σ = I, w frozen": whole_spectrum,
    }.items():
        seconds, megabytes = in_new_process(job)
        yield [name, duration(seconds), f"{megabytes:.0f} MB"]


def logdet() -> Rows:
    model = weights(16, 2048)
    ours, cholesky = race(lambda: operator(*model).logdet(), partial(np.linalg.cholesky, model[2]))
    yield ["16, 2048", duration(ours), ratio(ours / cholesky)]


def main() -> None:
    table("Product", "k, n | Time | GEMMs | curvlinops ÷ ours | curvlinops' error", products())
    table("Solve", "k = n | Parameters | Time | GEMMs | Iterations | Residual", solves())
    table("Solvers at k = n = 64", "Solver | Time | ÷ ours | Error", solvers())
    header = "k, n | ‖J_i‖ | Iterations if forced | Automatic choice | Its time"
    table("Hard cases", header, hard_cases())
    table("Memory", "Job | Time | Peak of the process", memory())
    table("Log-determinant", "k, n | Time | ÷ Cholesky of Σ", logdet())
