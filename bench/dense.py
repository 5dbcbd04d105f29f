"""ff.fim against the memory floor, the closed form in NumPy and JAX, and sampling."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import fisherform as ff

from .closed_forms import jax_fim, numpy_fim
from .measure import best_of, duration, error, ratio, table, timed
from .problems import normal, weights
from .sampled import nngeometry_job

SIZES = [(6, 2), (64, 64), (256, 16), (8, 512), (1024, 4), (2048, 2)]
ROUNDS = 9


def contest(k: int, n: int) -> tuple[list[str], list[str]]:
    model, size = weights(k, n), k * n + k
    on_device = jax.device_put(model)
    ours, floor, in_jax, *in_numpy = best_of(
        partial(ff.fim, *model),
        partial(np.full, (size, size), 1.0),
        lambda: jax_fim(*on_device).block_until_ready(),
        partial(numpy_fim, *model, False),
        partial(numpy_fim, *model, True),
        rounds=ROUNDS,
    )
    sampling, sampled = timed(nngeometry_job(*model))
    exact = numpy_fim(*(part.astype(np.longdouble) for part in model), False)
    results = ff.fim(*model), numpy_fim(*model, False), jax_fim(*on_device), sampled
    slower = (ratio(seconds / ours) for seconds in (min(in_numpy), in_jax, sampling))
    times = [f"{k}, {n}", duration(ours), f"{ours / floor:.2f}", *slower]
    return times, [f"{k}, {n}", *(error(result, exact) for result in results)]


def widths() -> Iterator[list[object]]:
    most = ff.get_num_threads()
    for k in (16, 64, 256, 1024, 4096):
        model = weights(k, 2)

        def fill(threads: int, model: tuple[np.ndarray, ...] = model) -> None:
            ff.set_num_threads(threads)
            ff.fim(*model)

        one, two, floor = best_of(
            partial(fill, 1), partial(fill, 2), partial(np.full, (3 * k,) * 2, 1.0), rounds=ROUNDS
        )
        yield [k, duration(one), duration(two), ratio(one / two), f"{two / floor:.2f}"]
    ff.set_num_threads(most)


def alternation() -> list[str]:
    fill, A = partial(ff.fim, *weights(32, 32)), normal(400, 400)
    alone, product, both = best_of(fill, lambda: A @ A, lambda: (fill(), A @ A))
    return [duration(alone), duration(product), duration(both), f"{both / (alone + product):.2f}"]


def main() -> None:
    times, errors = zip(*(contest(k, n) for k, n in SIZES), strict=True)
    header = "k, n | `ff.fim` | ÷ `np.full` | NumPy ÷ ours | JAX ÷ ours | NNGeometry ÷ ours"
    table("Dense matrix", header, times)
    table("Error against long double", "k, n | `ff.fim` | NumPy | JAX | NNGeometry", errors)
    table("Width and threads, n = 2", "k | 1 thread | 2 threads | Gain | ÷ `np.full`", widths())
    header = "`ff.fim`, k = n = 32 | 400 × 400 product | Alternating | ÷ the sum"
    table("Beside NumPy", header, [alternation()])
