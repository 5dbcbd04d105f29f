"""Many networks in one call, beside NumPy and JAX; and the ways to write a small call."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import fisherform as ff

from .closed_forms import jax_fim, numpy_fim
from .measure import Job, best_of, duration, ratio, table
from .problems import Array, normal, weights

ROUNDS = 5
jax_fims = jax.jit(jax.vmap(jax_fim, (0, 0, None)))


@jax.jit
def jax_by_lu(*model: Any) -> Any:
    return jnp.linalg.slogdet(jax_fims(*model))[1]


@jax.jit
def jax_by_cholesky(*model: Any) -> Any:
    factors = jnp.linalg.cholesky(jax_fims(*model), symmetrize_input=False)
    return 2 * jnp.log(jnp.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)


def networks(count: int, k: int, n: int) -> tuple[Array, Array, Array]:
    return normal(count, k, n) / np.sqrt(n), normal(count, k), np.eye(n)


def operator(J: Array, w: Array, cov: Array, activation: str = "erf") -> tuple[ff.Fisher, Array]:
    fisher = ff.Fisher(ff.Network(J[0], w[0], activation=activation), ff.Gaussian(cov))
    return fisher, np.hstack([J.reshape(len(J), -1), w])


def in_jax(function: Any, model: tuple[Array, ...]) -> Job:
    on_device = jax.device_put(model)
    return lambda: function(*on_device).block_until_ready()


def against(name: str, ours: Job, baseline: str, theirs: Job, *rivals: Job) -> list[str]:
    seconds, floor, *others = best_of(ours, theirs, *rivals, rounds=ROUNDS)
    row = [name, duration(seconds), baseline, f"{seconds / floor:.2f}"]
    return [*row, ratio(min(others) / seconds)] if others else row


def batches() -> Iterator[list[str]]:
    for count, k, n in ((30_000, 6, 2), (50_000, 2, 2), (1000, 12, 6)):
        model, size = networks(count, k, n), k * n + k
        floor = partial(np.full, (count, size, size), 1.0)
        name = f"{count:,} matrices at ({k}, {n})"
        yield against(name, partial(ff.fim, *model), "`np.full`", floor, in_jax(jax_fims, model))
    for count, k, n, damping in ((50_000, 2, 2, 0.0), (50_000, 2, 2, 1e-6), (3000, 6, 2, 0.0)):
        model = networks(count, k, n)
        fisher, thetas = operator(*model)
        yield against(
            f"logdet of {count:,} at ({k}, {n}), damping {damping:g}",
            lambda f=fisher, t=thetas, d=damping: f.map(t).logdet(d),
            "`slogdet` of ready matrices",
            partial(np.linalg.slogdet, ff.fim(*model)),
            *(in_jax(function, model) for function in (jax_by_lu, jax_by_cholesky)),
        )


def over_a_loop(activation: str, count: int = 2000, looped: int = 100) -> list[str]:
    fisher, thetas = operator(*networks(count, 2, 2), activation)
    net, g = fisher.net, normal(6)
    task = ff.TeacherStudent(net, fisher.inputs)
    calls = [lambda f: f.dense(), lambda f: f.solve(g, 1e-6), lambda f: f.rcond()]
    jobs: list[Job] = []
    for call in calls:
        jobs.append(lambda c=call: c(fisher.map(thetas)))
        jobs.append(lambda c=call: [c(fisher.with_parameters(t)) for t in thetas[:looped]])
    jobs.append(partial(task.gradients, net, thetas))
    jobs.append(lambda: [task.gradient(net.with_parameters(t)) for t in thetas[:looped]])
    times = np.reshape(best_of(*jobs, rounds=3), (-1, 2)) / (count, looped)
    return [activation, *(f"{duration(ours)} ({ratio(loop / ours)} ×)" for ours, loop in times)]


def forms() -> Iterator[list[str]]:
    J, w, cov = model = weights(6, 2)
    whole = [np.rint(3 * J).astype(int), np.rint(3 * w).astype(int), np.array([[2, 1], [1, 2]])]
    written: dict[str, Any] = {
        "A scalar cov": (J, w, 1.0),
        "A diagonal cov": (J, w, np.diag(cov).copy()),
        "A `Gaussian`": (J, w, ff.Gaussian(cov)),
        "Lists": [part.tolist() for part in model],
        "float32": [part.astype(np.float32) for part in model],
        "Integers": whole,
        "Strided": [np.repeat(part, 2, axis=-1)[..., ::2] for part in model],
        "Fortran order": [np.asfortranarray(part) for part in model],
    }
    for name, arguments in written.items():
        jobs = [partial(ff.fim, *arguments), partial(ff.fim, *model)]
        if not name.startswith("A "):
            jobs.append(lambda a=arguments: [np.ascontiguousarray(x, float) for x in a])
        ours, plain, *conversion = best_of(*jobs, rounds=3)
        yield [name, duration(ours), f"{ours / plain:.2f}", *map(duration, conversion), ""][:4]


def single_calls() -> Iterator[list[str]]:
    J, w, cov = small = weights(6, 2)
    close = ff.Network(np.vstack([J[:5], J[4] + [0.006, 0.008]]), w)
    inputs = ff.Gaussian(cov)
    yield against(
        "rcond at (6, 2), two units 0.01 apart",
        lambda: ff.Fisher(close, inputs).rcond(),
        "`eigvalsh` of F",
        partial(np.linalg.eigvalsh, ff.Fisher(close, inputs).dense()),
    )
    wide, identity, g = ff.Network(*weights(3, 600)[:2]), ff.Gaussian(1.0), normal(1803)
    yield against(
        "A new `Fisher` and a solve at (3, 600), Σ = I",
        lambda: ff.Fisher(wide, identity).solve(g),
        "NumPy's closed form at (6, 2)",
        partial(numpy_fim, *small, False),
    )
    for k, n in ((8, 512), (2048, 2), (16, 2), (64, 2), (256, 2)):
        floor = partial(np.full, (k * n + k,) * 2, 1.0)
        yield against(f"Dense at ({k}, {n})", partial(ff.fim, *weights(k, n)), "`np.full`", floor)


def main() -> None:
    table("Batches", "Job | Time | Baseline | Ours ÷ baseline | JAX `vmap` ÷ ours", batches())
    title = "Each network of a batch at (2, 2), and the gain over a loop"
    header = "Activation | `dense` | `solve` | `rcond` | `gradients`"
    table(title, header, map(over_a_loop, ("erf", "relu", "tanh")))
    header = "Arguments | Time | ÷ float64 arrays | Converting them in NumPy"
    table("Ways to write `ff.fim` at (6, 2)", header, forms())
    table("Single calls", "Job | Time | Baseline | Ours ÷ baseline", single_calls())
