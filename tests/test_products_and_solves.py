import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import cg, eigsh

import fisherform as ff

from examples import covariance, fishers, generators, inputs, network
from oracles import assert_close
from processes import ctrl_c_after


@given(fishers(most_units=10), generators)
def test_products_equal_the_dense_matrix(fisher, rng):
    F, V = fisher.dense(), rng.normal(size=(fisher.shape[0], 3))
    assert_close(fisher @ V, F @ V, 1e-12)
    assert_close(V[:, 0] @ fisher, F @ V[:, 0], 1e-12)
    assert_close(fisher.diagonal(), F.diagonal(), 1e-13)
    assert fisher.trace() == pytest.approx(F.trace(), rel=1e-13)


@pytest.mark.parametrize(
    ("k", "n", "kind"), [(700, 3, "full"), (270, 5, "mixture"), (5, 300, "mean")]
)
def test_products_across_tiles_for_any_threads(rng, with_threads, k, n, kind):
    net, distribution = network(rng, k, n), inputs(rng, n, kind)
    v = rng.normal(size=net.parameters.size)
    one, three = (with_threads(count, lambda: ff.Fisher(net, distribution) @ v) for count in (1, 3))
    assert np.array_equal(one, three)
    assert_close(one, ff.Fisher(net, distribution).dense() @ v, 1e-12)


def test_a_product_too_large_to_form_equals_its_blocks(rng):
    fisher = ff.Fisher(network(rng, 3000, 100), inputs(rng, 100, "full"))
    v = np.zeros(fisher.shape[0])
    v[700:800] = rng.normal(size=100)
    assert_close((fisher @ v)[290_000:290_100], fisher.block(2900, 7) @ v[700:800], 1e-12)


@given(fishers(most_units=6), generators, st.sampled_from(["auto", "cholesky", "cg"]))
def test_solves_meet_their_tolerance(fisher, rng, method):
    A, G = fisher.dense() + 1e-4 * np.eye(fisher.shape[0]), rng.normal(size=(fisher.shape[0], 2))
    X, info = fisher.solve(G, 1e-4, 1e-9, method=method, return_info=True)
    assert info.method == ("cg" if method == "cg" else "cholesky")
    assert np.all(np.linalg.norm(A @ X - G, axis=0) <= 1.01e-9 * np.linalg.norm(G, axis=0))


@given(fishers())
def test_inverse(fisher):
    inverse = fisher.inverse(1e-3)
    assert_close(inverse, np.linalg.inv(fisher.dense() + 1e-3 * np.eye(len(inverse))), 1e-10)
    assert np.array_equal(inverse, inverse.T)


@pytest.mark.parametrize(("mean", "bias"), [(False, False), (True, False), (True, True)])
def test_the_preconditioner_keeps_iterations_few(rng, mean, bias):
    gaussian = ff.Gaussian(covariance(rng, 64, 100), rng.normal(size=64) if mean else None)
    fisher = ff.Fisher(network(rng, 64, 64, bias=bias), gaussian)
    g = rng.normal(size=fisher.shape[0])
    x, info = fisher.solve(g, 1e-6, 1e-8, return_info=True)
    assert info.method == "cg"
    assert info.iterations < 120
    assert np.linalg.norm(fisher @ x + 1e-6 * x - g) <= 1e-8 * np.linalg.norm(g)


def test_failure_carries_the_best_iterate(rng):
    fisher = ff.Fisher(network(rng, 20, 20), inputs(rng, 20, "full"))
    g = fisher @ rng.normal(size=420)
    with pytest.raises(ff.ConvergenceError, match="in 5 iterations") as caught:
        fisher.solve(g, method="cg", max_iterations=5)
    residual = np.linalg.norm(fisher @ caught.value.best - g) / np.linalg.norm(g)
    assert 1e-10 < residual < 1
    assert caught.value.residual == pytest.approx(residual)
    with pytest.raises(ff.ConvergenceError, match="backward error"):
        fisher.solve(g, rtol=1e-25, method="cholesky")


@pytest.mark.parametrize("method", ["cg", "cholesky"])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_right_hand_sides_of_any_size(rng, method, scale):
    fisher, g = ff.Fisher(network(rng, 3, 4), ff.Gaussian(1)), rng.normal(size=15)
    assert_close(fisher.solve(scale * g, 0.1, method=method), scale * fisher.solve(g, 0.1), 1e-8)


def test_scipy_solvers(rng):
    fisher = ff.Fisher(network(rng, 3, 8), inputs(rng, 8, "full"))
    F, g = fisher.dense(), rng.normal(size=27)
    assert_close(F @ cg(fisher.to_scipy(), g, atol=0)[0], g, 1e-4)
    assert_close(eigsh(fisher.to_scipy(), 3, v0=g)[0], np.linalg.eigvalsh(F)[-3:], 1e-12)


def test_ctrl_c_stops_a_long_solve_and_leaves_the_operator_usable(rng):
    fisher = ff.Fisher(network(rng, 1000, 4), inputs(rng, 4, "full"))
    g = rng.normal(size=(5000, 1000))
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.5):
        fisher.solve(g, 1e-12, 1e-15, method="cg", max_iterations=10**9)
    x = fisher.solve(g[:, 0], 1.0, method="cg")
    assert_close(fisher @ x + x, g[:, 0], 1e-8)


@pytest.mark.parametrize("frozen", [None, "bias", "w"])
def test_iterations_on_the_principal_axes(rng, frozen):
    net = network(rng, 30, 50, bias=True, output_bias=True, activation="gelu")
    fisher = ff.Fisher(net, inputs(rng, 50, "mean"), frozen and net.mask(**{frozen: False}))
    g = rng.normal(size=fisher.shape[0])
    x = fisher.solve(g, 1e-5, 1e-9, method="cg-kronecker")
    assert np.linalg.norm(fisher.dense() @ x + 1e-5 * x - g) <= 1.01e-9 * np.linalg.norm(g)


@pytest.mark.parametrize("mixture", [False, True])
def test_iterations_on_very_many_independent_inputs(rng, mixture):
    n = 50_000  # an n × n matrix would take 20 GB
    parts = [ff.Gaussian(rng.uniform(0.5, 1, n), rng.normal(size=n) / 100) for _ in range(2)]
    fisher = ff.Fisher(
        network(rng, 3, n), ff.GaussianMixture([0.5, 0.5], parts) if mixture else parts[0]
    )
    g = rng.normal(size=fisher.shape[0])
    x = fisher.solve(g, 1e-3, 1e-8, method="cg")
    assert np.linalg.norm(fisher @ x + 1e-3 * x - g) <= 1e-8 * np.linalg.norm(g)


@pytest.mark.parametrize("size", [1, 3, 4, 7, 8, 9, 17, 127, 128, 129, 261])
def test_substitution_at_the_edges_of_its_packs_and_blocks(rng, size):
    net = network(rng, 90, 2)
    free = rng.permutation(net.parameters.size) < size
    fisher = ff.Fisher(net, ff.Gaussian(1), free)
    damped = fisher.dense() + 0.01 * np.eye(size)
    for count in (1, 2, 4, 9, 32, 37):
        g = rng.normal(size=(size, count))
        assert_close(fisher.solve(g, 0.01, method="cholesky"), np.linalg.solve(damped, g), 1e-11)
