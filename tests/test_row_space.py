"""Data sets with fewer rows than parameters, against the singular values of their Jacobian."""

import pickle

import numpy as np
import pytest

import fisherform as ff

from examples import ACTIVATIONS, network
from oracles import assert_close, outputs_and_jacobian


def root_of(fisher):
    """L with F = LᵀL."""
    X = fisher.inputs.X
    L = outputs_and_jacobian(fisher.net, X)[1].reshape(-1, fisher.net.parameters.size)
    return (L if fisher.free is None else L[:, fisher.free]) / np.sqrt(len(X))


def check_against_the_jacobian(fisher, rng, damping, tolerance=1e-9):
    size = fisher.shape[0]
    _, singular, axes = np.linalg.svd(root_of(fisher), full_matrices=False)
    values, G = singular**2, rng.normal(size=(size, 2))
    X, info = fisher.solve(G, damping, return_info=True)
    assert info == ("row_space", 0)
    shrunk = axes.T @ ((values / (values + damping))[:, None] * (axes @ G))
    assert_close(X, (G - shrunk) / damping, tolerance)
    logdet = np.log1p(values / damping).sum() + size * np.log(damping)
    assert fisher.logdet(damping) == pytest.approx(logdet, rel=1e-10)
    top, vectors = fisher.eigh(4)
    assert_close(top, values[3::-1], tolerance)
    assert_close(axes.T @ (values[:, None] * (axes @ vectors)), vectors * top, tolerance)
    assert_close(vectors.T @ vectors, np.eye(4), 1e-13)
    return values


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_every_activation(rng, activation):
    net = network(rng, 40, 9, 2, True, True, activation)
    fisher = ff.Fisher(net, ff.Dataset(rng.normal(size=(25, 9))))
    check_against_the_jacobian(fisher, rng, 1e-3)


@pytest.mark.parametrize("frozen", ["scattered", "w", "J"])
def test_masks(rng, frozen):
    net = network(rng, 300, 6, 2, True, True)
    scattered = rng.random(net.parameters.size) < 0.6
    free = scattered if frozen == "scattered" else net.mask(**{frozen: False})
    fisher = ff.Fisher(net, ff.Dataset(rng.normal(size=(20, 6))), free)
    check_against_the_jacobian(fisher, rng, 1e-5)


def test_a_network_whose_matrix_could_not_be_stored(rng):
    fisher = ff.Fisher(network(rng, 500, 400), ff.Dataset(rng.normal(size=(12, 400))))
    values = check_against_the_jacobian(fisher, rng, 1e-6)
    spectrum = fisher.eigenvalues()
    assert not spectrum[:-12].any()
    assert_close(spectrum[-12:], values[::-1], 1e-12)
    assert fisher.logdet(pseudo=True) == pytest.approx(np.log(values).sum(), rel=1e-12)


def test_eigenvectors_beyond_the_rank_are_orthonormal_null_vectors(rng):
    fisher = ff.Fisher(network(rng, 100, 9), ff.Dataset(rng.normal(size=(5, 9))))
    values, vectors = fisher.eigh(9)
    assert_close(vectors.T @ vectors, np.eye(9), 1e-13)
    assert_close(fisher @ vectors, vectors * values, 1e-13)


def test_repeated_rows_and_a_gradient_in_the_range(rng):
    X = np.tile(rng.normal(size=(10, 20)), (3, 1))
    fisher = ff.Fisher(network(rng, 30, 20), ff.Dataset(X))
    g = fisher @ rng.normal(size=630)
    x, info = fisher.solve(g, 1e-8, return_info=True)
    assert info.method == "row_space"
    assert_close(fisher @ x + 1e-8 * x, g, 1e-13)


def test_badly_scaled_columns_keep_their_digits(rng):
    scales = np.geomspace(1e6, 1, 10)
    net = network(rng, 30, 10)
    net = ff.Network(net.J / scales, net.w)
    fisher = ff.Fisher(net, ff.Dataset(rng.normal(size=(120, 10)) * scales))
    L = root_of(fisher)
    stacked = np.linalg.qr(np.vstack([L, 0.1 * np.eye(330)]), mode="r")
    logdet = 2 * np.log(np.abs(stacked.diagonal())).sum()
    assert fisher.logdet(0.01) == pytest.approx(logdet, rel=1e-7)


def test_the_info_is_still_a_pair(rng):
    fisher = ff.Fisher(network(rng, 3, 4), ff.Gaussian(1))
    _, info = fisher.solve(np.ones(15), 0.1, method="cg-kronecker", return_info=True)
    method, iterations = copy = pickle.loads(pickle.dumps(info))
    assert (method, iterations) == ("cg", info.iterations)
    assert (copy.preconditioner, copy.criterion) == ("kronecker", "residual")
    with pytest.raises(AttributeError):
        info.criterion = "other"
    with pytest.raises(ValueError, match="does not apply"):
        fisher.solve(np.ones(15), 0.1, method="row_space")
