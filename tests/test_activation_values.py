"""Activations as values, and a user's own function."""

import pickle

import numpy as np
import pytest

import fisherform as ff
from fisherform.activations import Custom, LeakyReLU, Polynomial

J, W = [[0.9, -0.4], [0.3, 1.1]], [1.0, -0.7]


@pytest.mark.parametrize(
    ("make", "other", "text", "function"),
    [
        (lambda: LeakyReLU(0.2), LeakyReLU(0.3), "LeakyReLU(0.2)", lambda z: np.maximum(z, z / 5)),
        (
            lambda: Polynomial([1, 0, -2, 0]),
            Polynomial([1, 0, 2]),
            "Polynomial([1, 0, -2])",
            lambda z: 1 - 2 * z * z,
        ),
        (lambda: Custom(np.sin), Custom(np.cos), "Custom(sin)", np.sin),
    ],
)
def test_an_activation_is_a_value(rng, make, other, text, function):
    value, z = make(), rng.normal(size=(3, 7)).T
    assert len({value, make(), pickle.loads(pickle.dumps(value)), other, "relu"}) == 3
    assert repr(value) == text
    np.testing.assert_allclose(value(z), function(z), rtol=1e-14)
    assert value(-2) == pytest.approx(function(-2))
    assert value([]).shape == (0,)
    with pytest.raises(AttributeError, match="immutable"):
        value.slope = 1
    net = ff.Network(J, W, activation=value)
    assert net.with_parameters(net.parameters).activation is value
    assert pickle.loads(pickle.dumps(net)).activation == value
    np.testing.assert_allclose(net(z[:, :2]), function(z[:, :2] @ net.J.T) @ W, rtol=1e-13)


@pytest.mark.parametrize("name", ff.activations.names())
def test_names_ignore_letter_case(name):
    assert ff.Network(J, W, activation=name.upper()).activation == name


def test_an_unknown_activation_lists_the_known_ones():
    with pytest.raises(ValueError, match=", ".join(map(repr, ff.activations.names()))):
        ff.Network(J, W, activation="swoosh")
    with pytest.raises(TypeError, match=r"wrap a function in ff\.activations\.Custom"):
        ff.Network(J, W, activation=np.tanh)
