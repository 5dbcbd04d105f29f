import mpmath
import numpy as np
import pytest
from hypothesis import given, settings

import fisherform as ff

from examples import fishers, inputs, network, papers_models
from oracles import assert_close, precise_fim


@settings(max_examples=25)
@given(papers_models(most_units=5, most_inputs=2))
def test_rcond_has_six_digits_however_small_it_is(model):
    with mpmath.workdps(100):
        values = sorted(
            mpmath.eigsy(mpmath.matrix(precise_fim(*model).tolist()), eigvals_only=True)
        )
    rcond = ff.Fisher(ff.Network(*model[:2]), ff.Gaussian(model[2])).rcond()
    assert rcond == pytest.approx(float(values[0] / values[-1]), rel=1e-6, abs=0)


@given(fishers(most_units=3, activations=["erf"]))
def test_spectrum_equals_that_of_the_dense_matrix(fisher):
    F = fisher.dense()
    expected, values = np.linalg.eigvalsh(F), fisher.eigenvalues()
    assert_close(values, expected, 1e-13)
    assert values[0] >= 0
    assert fisher.rcond() == pytest.approx(values[0] / values[-1], rel=1e-6, abs=0)
    assert fisher.logdet() == pytest.approx(np.log(values).sum(), abs=1e-6)
    count = min(3, len(F))
    top, vectors = fisher.eigh(count)
    assert_close(top, expected[-count:], 1e-13)
    assert_close(F @ vectors, vectors * top, 1e-12)


@given(fishers())
def test_damped_logdet(fisher):
    expected = np.linalg.slogdet(fisher.dense() + 1e-3 * np.eye(fisher.shape[0]))[1]
    assert fisher.logdet(1e-3) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("kind", ["scalar", "diagonal", "full", "mean"])
@pytest.mark.parametrize("activation", ["erf", "tanh"])
@pytest.mark.parametrize("w_is_free", [True, False])
def test_more_inputs_than_units(rng, kind, activation, w_is_free):
    net = network(rng, 5, 60, 2, output_bias=True, activation=activation)
    fisher = ff.Fisher(net, inputs(rng, 60, kind), net.mask(w=w_is_free))
    expected = np.linalg.eigvalsh(fisher.dense())
    assert_close(fisher.eigenvalues(), expected, 1e-13)
    assert fisher.logdet() == pytest.approx(np.log(expected).sum(), abs=1e-7)
    assert fisher.logdet(0.01) == pytest.approx(np.log(expected + 0.01).sum(), abs=1e-8)


def test_the_split_reaches_sizes_that_cannot_be_formed(rng):
    fisher = ff.Fisher(network(rng, 8, 100_000), ff.Gaussian(0.5))
    values = fisher.eigenvalues()
    assert values.sum() == pytest.approx(fisher.trace(), rel=1e-11)
    assert fisher.logdet() == pytest.approx(np.log(values).sum(), rel=1e-11)


@pytest.mark.parametrize("kind", ["scalar", "mixture"])
def test_lanczos_finds_repeated_eigenvalues(rng, kind):
    fisher = ff.Fisher(network(rng, 6, 120), inputs(rng, 120, kind))
    F = fisher.dense()
    values, vectors = fisher.eigh(20)
    assert_close(values, np.linalg.eigvalsh(F)[-20:], 1e-11)
    assert_close(F @ vectors, vectors * values, 1e-9)
    assert_close(vectors.T @ vectors, np.eye(20), 1e-10)
