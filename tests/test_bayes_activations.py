"""The sampler with activations that are not odd, not zero at zero, kinked, or not the teacher's."""

from fractions import Fraction

import numpy as np
import pytest

import fisherform as ff
from fisherform import bayes

import examples
from bayes_oracles import assert_covers, prior_distances, weighted_mean

CUSTOM = ff.activations.Custom(examples.mish)
CUBIC = ff.activations.Polynomial([0.5, -1, 0.3, 0.2])


@pytest.mark.parametrize(
    ("n", "biases", "student", "teacher", "prior"),
    [
        (1, False, "sigmoid", "sigmoid", bayes.Positive()),
        (1, False, "square", "square", bayes.Positive()),
        (1, False, "tanh", "softplus", bayes.Positive()),
        (1, False, "erf", "tanh", bayes.Positive()),
        (1, False, CUBIC, CUBIC, bayes.Positive()),
        (1, False, CUSTOM, "gelu", bayes.Positive()),
        (2, False, "relu", "relu", bayes.Positive()),
        (2, False, "abs", "abs", bayes.Positive()),
        (1, True, "relu", "erf", bayes.Positive()),
        (4, False, "gelu", "sigmoid", bayes.Positive()),
        (1, False, "softplus", "softplus", bayes.Jeffreys()),
    ],
    ids=str,
)
def test_small_samples_agree_with_plain_monte_carlo(rng, n, biases, student, teacher, prior):
    like = examples.network(rng, 2, n, None, biases, biases, student)
    target = examples.network(rng, 2, n, None, biases, biases, teacher)
    # A unit without weights still counts, unless φ(0) = 0.
    J = np.clip(target.J, -0.9, 0.9) * [[1], [0]]
    target = ff.Network(J, [0.8, 0.5], target.bias, target.output_bias, teacher)
    task = ff.TeacherStudent(target, ff.Gaussian(1), 1.0)
    H, weights = prior_distances(task, like, rng, isinstance(prior, bayes.Jeffreys), draws=3000)
    mass, error = weighted_mean(np.exp(-15 * H), weights)
    found = bayes.free_energy(task, 2, 15, prior, activation=student, particles=100)
    assert_covers(found, -np.log(mass), 0.08, error / mass)


@pytest.mark.parametrize(
    ("activation", "J", "value"),
    [
        ("relu", [[0.5, -0.3]], 1),  # three parameters, less one scaling
        ("square", [[0.5, -0.3]], 1),
        ("sigmoid", [[0.5, -0.3]], 1.5),
    ],
)
def test_the_coefficient_of_one_unit_is_half_its_dimension(activation, J, value):
    task = ff.TeacherStudent(ff.Network(J, [0.8], activation=activation), ff.Gaussian(1), 1.0)
    assert_covers(bayes.learning_coefficient(task, 1, particles=64), value, 0.05)


def test_a_relu_posterior_finds_the_side_of_its_unit(rng):
    X = rng.normal(size=(200, 1))
    teacher = ff.Network([[-0.7]], [1.2], activation="relu")
    data = ff.Dataset(X, teacher(X) + 0.05 * rng.normal(size=200), 0.0025)
    found = bayes.posterior(data, 1, activation="relu", particles=64)
    assert (found.samples[:, 0] < 0).all()
    assert np.abs(found.predict(X) - teacher(X)).max() < 0.06


def test_jeffreys_prior_is_refused_where_it_is_zero():
    task = ff.TeacherStudent(ff.Network([[1.0]], [1], activation="relu"), ff.Gaussian(1), 1.0)
    with pytest.raises(ValueError, match="not defined for relu"):
        bayes.free_energy(task, 1, 10, bayes.Jeffreys())


def test_known_coefficients_are_given_only_where_their_theory_holds():
    assert bayes.known_coefficient(1, 2, activation="tanh").value == Fraction(2, 3)
    assert bayes.known_coefficient(2, 1, 1, 1, activation="sigmoid").value == Fraction(3, 2)
    assert bayes.known_coefficient(1, 2, activation="identity").value == Fraction(1, 2)
    for activation in ["sigmoid", "gelu", "relu", CUBIC, CUSTOM]:
        assert bayes.known_coefficient(1, 2, activation=activation) is None
    assert bayes.known_coefficient(2, 1, 1, 1, activation="relu") is None
