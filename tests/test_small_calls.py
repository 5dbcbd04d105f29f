"""However a small call is written, and whatever came before it, it gives the same matrix."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fisherform as ff

import examples

J, W, COV = (
    np.array([[1.0, -2], [0, 1], [3, 1]]),
    np.array([2.0, -1, 1]),
    np.array([[2.0, 1], [1, 3]]),
)


def by_operator(J, w, cov, activation="erf", bias=None, mean=None):
    return ff.Fisher(ff.Network(J, w, bias, None, activation), ff.Gaussian(cov, mean)).dense()


def unaligned(array):
    moved = np.empty(array.nbytes + 1, np.uint8)[1:].view(float).reshape(array.shape)
    moved[...] = array
    return moved


FORMS = {
    "list": lambda array: array.tolist(),
    "list of int": lambda array: array.astype(int).tolist(),
    "tuple of arrays": tuple,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "fortran": np.asfortranarray,
    "unaligned": unaligned,
    **{
        kind: lambda array, kind=kind: array.astype(kind)
        for kind in ("f4", "f2", "i8", "i4", "i1", ">f8")
    },
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_an_argument(form):
    expected = by_operator(J, W, COV, bias=W, mean=J[0])
    F = ff.fim(form(J), form(W), form(COV), bias=form(W), mean=form(J[0]))
    assert np.array_equal(F, expected)
    assert np.array_equal(ff.fim(form(J), form(W), ff.Gaussian(COV, J[0]), bias=W), expected)


def test_an_integer_beyond_64_bits():
    assert np.array_equal(ff.fim(J, [2**70, 1, 1], 1), ff.fim(J, [2.0**70, 1, 1], 1))


@st.composite
def calls(draw):
    rng, k, n = draw(examples.generators), draw(st.integers(1, 2)), draw(st.integers(1, 2))
    return {
        "J": rng.normal(size=(k, n)),
        "w": rng.normal(size=draw(st.sampled_from([(k,), (2, k)]))),
        "cov": draw(st.sampled_from([2, np.full(n, 2.0), np.eye(n) + 1])),
        "activation": draw(st.sampled_from(["erf", "tanh", ff.activations.LeakyReLU(k / 4)])),
        "bias": draw(st.sampled_from([None, np.ones(k)])),
        "mean": draw(st.sampled_from([None, 2, np.arange(n)])),
    }


@given(st.lists(calls(), min_size=2, max_size=10))
def test_a_call_does_not_depend_on_those_before_it(sequence):
    for call in sequence:
        assert np.array_equal(ff.fim(**call), by_operator(**call))


def test_a_covariance_that_changes_in_place_is_checked_again():
    cov = COV.copy()
    ff.fim(J, W, cov)
    cov[0, 0] = 5
    assert np.array_equal(ff.fim(J, W, cov), by_operator(J, W, cov))
    cov[0, 1] = cov[1, 0] = 9
    for _ in range(2):
        with pytest.raises(ValueError, match="not positive semi-definite"):
            ff.fim(J, W, cov)


def test_calls_from_several_threads(rng):
    models = [examples.weights(rng, k, 8) for k in (2, 14, 14, 15)] * 20
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda model: ff.fim(*model), models))
    for model, F in zip(models, results, strict=True):
        assert np.array_equal(F, by_operator(*model))
