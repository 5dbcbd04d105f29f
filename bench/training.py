"""Online SGD against NumPy and JAX, and four ways to learn a wide teacher."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.special import erf
from threadpoolctl import threadpool_limits

import fisherform as ff
from fisherform._support.native import core

from .measure import duration, race, ratio, table, timed
from .problems import Array, weights

jax.config.update("jax_enable_x64", True)
RATE, NOISE, STEPS = 0.002, 0.05, 50_000
SECONDS, PICTURE = 5.0, Path("build/loss_against_time.png")
Layers = tuple[Array, Array]


def numpy_descent(start: Layers, teacher: Layers, cov: Array) -> Layers:
    """Examples are made in bulk, so only the steps loop."""
    rng, (J, w) = np.random.default_rng(0), (layer.copy() for layer in start)
    X = rng.multivariate_normal(np.zeros(len(cov)), cov, STEPS)
    targets = erf(X @ teacher[0].T / 2**0.5) @ teacher[1] + NOISE**0.5 * rng.normal(size=STEPS)
    for x, y in zip(X, targets, strict=True):
        h = J @ x / 2**0.5
        value = erf(h)
        step = RATE * (w @ value - y)
        J -= (step * (2 / np.pi) ** 0.5 * w * np.exp(-h * h))[:, None] * x
        w -= step * value
    return J, w


@jax.jit
def jax_descent(start: Layers, teacher: Layers, cov: Array) -> Layers:
    draws = jax.random.normal(jax.random.key(0), (STEPS, len(cov) + 1))
    X = draws[:, 1:] @ jnp.linalg.cholesky(cov).T
    targets = jax.lax.erf(X @ teacher[0].T / 2**0.5) @ teacher[1] + NOISE**0.5 * draws[:, 0]

    def descend(layers: Layers, example: Layers) -> tuple[Layers, None]:
        (J, w), (x, y) = layers, example
        h = (J * x).sum(axis=1) / 2**0.5
        value = jax.lax.erf(h)
        step = RATE * ((w * value).sum() - y)
        slope = (2 / np.pi) ** 0.5 * jnp.exp(-h * h)
        return (J - (step * w * slope)[:, None] * x, w - step * value), None

    return jax.lax.scan(descend, start, (X, targets))[0]


def online() -> Iterator[list[object]]:
    (*teacher, cov), start = weights(6, 2), weights(6, 2, seed=1)[:2]
    task = ff.TeacherStudent(ff.Network(*teacher), ff.Gaussian(cov), NOISE)

    def ours() -> Layers:
        optimizer = ff.GradientDescent(RATE, 1)
        net = ff.train(ff.Network(*start), task, optimizer, STEPS, record="final").final
        return net.J, net.w

    jobs = {
        "fisherform": ours,
        "NumPy loop": partial(numpy_descent, start, teacher, cov),
        "JAX `lax.scan`": lambda: jax.block_until_ready(jax_descent(start, teacher, cov)),
    }
    times = race(*jobs.values())
    for (name, job), seconds in zip(jobs.items(), times, strict=True):
        loss = task.loss(ff.Network(*job()))
        yield [name, f"{seconds / STEPS * 1e9:.0f} ns", ratio(seconds / times[0]), f"{loss:.1e}"]


def trained(net: ff.Network, task: ff.TeacherStudent, optimizer: object) -> Array:
    """Rows of (seconds, loss), in stretches that grow with the run."""
    run, curve = ff.train(net, task, optimizer, 0), [(0.0, task.loss(net))]
    while curve[-1][0] < SECONDS and curve[-1][1] > 1e-12 and run.stop_reason == "completed":
        seconds, run = timed(
            partial(run.resume, 1 + run.steps[-1] // 4, record="final", progress=False)
        )
        curve.append((curve[-1][0] + seconds, run.loss[-1]))
    return np.array(curve)


def lbfgs(net: ff.Network, task: ff.TeacherStudent) -> Array:
    start, curve = time.perf_counter(), [(0.0, task.loss(net))]

    # As the library's own trainers do: set up once, and one pass for the loss and its gradient.
    objective = core.Objective(task._core, net._core)

    def note(intermediate_result: object) -> None:
        curve.append((time.perf_counter() - start, intermediate_result.fun))
        if curve[-1][0] > SECONDS or curve[-1][1] < 1e-12:
            raise StopIteration

    # Of 3, 5, 10, 20 and 50 stored pairs, 5 reach the lowest loss here.
    options = {"maxcor": 5, "ftol": 0, "gtol": 0, "maxiter": 10**6, "maxfun": 10**6}
    minimize(
        objective.loss_and_gradient,
        net.parameters,
        jac=True,
        method="L-BFGS-B",
        callback=note,
        options=options,
    )
    return np.array(curve)


def wide() -> Iterator[list[object]]:
    *teacher, cov = weights(64, 64)
    task = ff.TeacherStudent(ff.Network(*teacher), ff.Gaussian(cov))
    net = ff.Network(*weights(64, 64, seed=1)[:2])
    with threadpool_limits(1, "blas"):  # its vectors are too short for threads to pay
        curves = {"SciPy L-BFGS": lbfgs(net, task)}
    for optimizer in [
        ff.GradientDescent(0.05),
        ff.NaturalGradient(),
        ff.NaturalGradient(1.0),
        ff.AdaptiveNaturalGradient(0.02, 64),
    ]:
        curves[f"{type(optimizer).__name__}({optimizer.learning_rate})"] = trained(
            net, task, optimizer
        )
    figure = Figure(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    for name, curve in curves.items():
        ax.loglog(*curve[1:].T, label=name)
        reached = [curve[curve[:, 1] < level, 0] for level in (1e-2, 1e-4)]
        times = (duration(each[0]) if each.size else "not reached" for each in reached)
        yield [name, *times, f"{np.interp(SECONDS, *curve.T):.1e}"]
    ax.set(xlabel="wall time (s)", ylabel="loss", title="k = n = 64")
    ax.legend()
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=100)


def main() -> None:
    table("Online SGD, k = 6, n = 2", "Loop | One step | ÷ ours | Final loss", online())
    header = f"Method | To loss 1e-2 | To 1e-4 | Loss at {SECONDS:.0f} s"
    table("Learning at k = n = 64", header, wide())
    print(f"\nThe curves are in {PICTURE}")
