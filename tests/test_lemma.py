import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fisherform as ff
from fisherform import lemma

from examples import covariance, generators, weights
from oracles import assert_close, explicit_lemma


@given(generators, st.integers(1, 12))
def test_updates_equal_explicit_inverses(rng, n):
    (Ji, Jj), _, cov = weights(rng, 2, n)
    b_inverse, A, q1, q2, q3 = explicit_lemma(Ji, Jj, cov)
    assert_close(lemma.b_inverse(Ji, cov), b_inverse, 1e-13)
    assert_close(lemma.a_matrix(Ji, Jj, cov), A, 1e-13)
    assert_close(lemma.q1(Ji, Jj, cov), q1, 1e-13)
    assert_close(lemma.q2(Ji, Jj, cov), q2, 1e-13)
    assert lemma.q3(Ji, Jj, cov) == pytest.approx(q3, abs=1e-15)
    assert lemma.b_det(Ji, cov) == pytest.approx(1 / np.linalg.det(b_inverse), rel=1e-12)
    assert lemma.a_det(Ji, Jj, cov) == pytest.approx(np.linalg.det(A), rel=1e-12, abs=0)


def test_log_determinants_survive_where_determinants_underflow(rng):
    Ji, Jj = rng.normal(size=(2, 600))
    cov = covariance(rng, 600) / 100
    B = np.linalg.inv(cov) + np.outer(Ji, Ji)
    assert lemma.a_det(Ji, Jj, cov) == 0
    assert lemma.b_logdet(Ji, cov) == pytest.approx(np.linalg.slogdet(B)[1], abs=1e-9)
    expected = -np.linalg.slogdet(B + np.outer(Jj, Jj))[1]
    assert lemma.a_logdet(Ji, Jj, cov) == pytest.approx(expected, abs=1e-9)


def test_singular_covariance_is_the_limit_of_regular_ones():
    Ji, Jj, cov = [0.3, -1.0], [2.0, 0.5], np.ones((2, 2))
    assert_close(
        lemma.a_matrix(Ji, Jj, cov), lemma.a_matrix(Ji, Jj, cov + 1e-12 * np.eye(2)), 1e-10
    )
    assert lemma.a_det(Ji, Jj, cov) == 0
    assert lemma.b_logdet(Ji, cov) == np.inf


def test_misuse():
    with pytest.raises(ValueError, match="Jj has length 3"):
        lemma.q1([1, 2], [1, 2, 3], np.eye(2))
    with pytest.raises(ValueError, match="zero mean"):
        lemma.q3([1], [1], ff.Gaussian(1, mean=1))
