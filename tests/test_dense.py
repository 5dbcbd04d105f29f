"""The dense matrix of the paper's model: erf, zero mean and one output."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from scipy.linalg import block_diag

import fisherform as ff

from examples import fishers, generators, papers_models, weights
from oracles import assert_close, explicit_fim, fisher_by_definition, precise_fim


@given(papers_models())
def test_equals_explicit_inverses_and_is_exactly_symmetric(model):
    F = ff.fim(*model)
    assert_close(F, explicit_fim(*model), 1e-13)
    assert np.array_equal(F, F.T)


@pytest.mark.parametrize(("k", "n"), [(1, 1), (3, 1), (1, 2), (6, 2)])
def test_equals_the_definition(rng, k, n):
    J, w, cov = weights(rng, k, n)
    assert_close(ff.fim(J, w, cov), fisher_by_definition(ff.Network(J, w), ff.Gaussian(cov)), 1e-13)


@given(papers_models(), generators)
def test_permuting_and_negating_units(model, rng):
    J, w, cov = model
    change = np.eye(len(w))[rng.permutation(len(w))] * rng.choice([-1, 1], len(w))
    moved = block_diag(np.kron(change, np.eye(len(cov))), change)
    assert_close(ff.fim(change @ J, change @ w, cov), moved @ ff.fim(*model) @ moved.T, 1e-14)


@given(papers_models(), generators)
def test_rotating_the_input(model, rng):
    J, w, cov = model
    R = np.linalg.qr(rng.normal(size=cov.shape))[0]
    moved = block_diag(np.kron(np.eye(len(w)), R), np.eye(len(w)))
    assert_close(ff.fim(J @ R.T, w, R @ cov @ R.T), moved @ ff.fim(*model) @ moved.T, 1e-13)


@pytest.mark.parametrize("length", [1e-8, 1, 1e2, 1e4, 1e6, 1e8])
@pytest.mark.parametrize("n", [1, 2, 3, 9])
def test_parallel_units_against_high_precision(rng, length, n):
    (u, v), _, cov = weights(rng, 2, n)
    u *= length / np.linalg.norm(u)
    J = np.array([u, u, -u, 0.7 * u, u + 1e-9 * length * v, u + v, v])
    w = rng.uniform(0.5, 1, len(J))
    with mpmath.workdps(60):
        expected = precise_fim(J, w, cov).astype(float)
    assert_close(ff.fim(J, w, cov), expected, 1e-14 * max(10, length))


def test_zero_and_duplicate_units_are_ordinary(rng):
    J, w, cov = weights(rng, 5, 3)
    J[0], w[1], J[3] = 0, 0, J[2]
    assert_close(ff.fim(J, w, cov), explicit_fim(J, w, cov), 1e-14)


def test_singular_covariance(rng):
    J, w, _ = weights(rng, 3, 5)
    root = rng.normal(size=(5, 2)) / 2
    cov = root @ root.T
    assert_close(ff.fim(J, w, cov), fisher_by_definition(ff.Network(J, w), ff.Gaussian(cov)), 1e-13)
    assert not ff.fim(J, w, np.zeros((5, 5))).any()


@pytest.mark.parametrize(("k", "n"), [(300, 2), (70, 9), (3, 300)])
def test_bits_do_not_depend_on_threads(rng, with_threads, k, n):
    model = weights(rng, k, n)
    F = with_threads(1, lambda: ff.fim(*model))
    assert np.array_equal(F, F.T)
    for count in (2, 3, 7):
        assert np.array_equal(with_threads(count, lambda: ff.fim(*model)), F)


@given(fishers())
def test_masks_and_blocks_are_parts_of_the_whole(fisher):
    net, F = fisher.net, fisher.dense()
    whole = ff.Fisher(net, fisher.inputs).dense()
    free = np.ones(len(whole), bool) if fisher.free is None else fisher.free
    assert fisher.shape == F.shape == (free.sum(),) * 2
    assert_close(F, whole[np.ix_(free, free)], 1e-14)
    F1, F2, F3, F4 = fisher.blocks()
    assert np.array_equal(np.block([[F1, F2], [F3, F4]]), F)
    assert len(F4) == (free & net.mask(J=False)).sum()
    k, n = net.J.shape
    for i, j in [(0, 0), (0, k - 1), (k - 1, 0)]:
        expected = whole[i * n : i * n + n, j * n : j * n + n]
        assert np.abs(fisher.block(i, j) - expected).max() <= 1e-13 * whole.max()


@pytest.mark.parametrize(
    "target", [np.empty((12, 12)), np.empty((12, 12), order="F"), np.empty((20, 20))[2:14, 3:15]]
)
def test_out_is_filled_and_returned(rng, target):
    model = weights(rng, 4, 2)
    assert ff.fim(*model, out=target) is target
    assert np.array_equal(target, ff.fim(*model))


def test_with_parameters_leaves_the_original(rng):
    J, w, cov = weights(rng, 4, 3)
    fisher = ff.Fisher(ff.Network(J, w), ff.Gaussian(cov))
    moved = fisher.with_parameters(2 * fisher.net.parameters)
    assert np.array_equal(moved.dense(), ff.fim(2 * J, 2 * w, cov))
    assert np.array_equal(fisher.dense(), ff.fim(J, w, cov))
