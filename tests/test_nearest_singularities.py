"""`singularities` follows the activation. The oracle is the rank of the Jacobian on samples."""

from itertools import combinations, product

import numpy as np
import pytest
from matplotlib.figure import Figure

import fisherform as ff

from examples import network
from oracles import outputs_and_jacobian

# A polynomial network is singular everywhere, so its rank says little about any one pair.
NOT_POLYNOMIAL = [
    name
    for name in ff.activations.names()
    if ff.Network([[1]], [1], activation=name)._traits.degree < 0
]
X = 2 * np.random.default_rng(0).normal(size=(3000, 4))


def rank(net):
    rows = outputs_and_jacobian(net, X)[1].reshape(-1, net.parameters.size)
    return np.linalg.matrix_rank(rows, 1e-9)


def with_multiples(net, *copies):
    """Each (i, j, factor) makes unit i that multiple of unit j."""
    J, bias = net.J.copy(), None if net.bias is None else net.bias.copy()
    for i, j, factor in copies:
        J[i] = factor * J[j]
        if bias is not None:
            bias[i] = factor * bias[j]
    return ff.Network(J, net.w, bias, net.output_bias, net.activation)


@pytest.mark.parametrize("activation", NOT_POLYNOMIAL)
def test_a_distance_is_zero_exactly_where_the_rank_drops(rng, activation):
    for shape in product([None, 2], [False, True], [False, True]):
        net = network(rng, 4, 4, *shape, activation)
        for kind, copies in [
            ("overlap", [(1, 0, 1)]),
            ("overlap", [(1, 0, 2)]),
            ("opposite", [(1, 0, -1)]),
            ("opposite", [(1, 0, -2)]),
            ("opposite", [(1, 0, -1), (3, 2, -1)]),
        ]:
            special = with_multiples(net, *copies)
            nearest = getattr(ff.singularities(special), kind)
            found = nearest is not None and nearest.distance < 1e-14
            assert found == (rank(special) < rank(net)), (shape, copies)


def test_rescaling_a_relu_unit_moves_no_distance(rng):
    net, scales = network(rng, 5, 3, bias=True, activation="relu"), np.geomspace(1e-6, 1e6, 5)
    rescaled = ff.Network(scales[:, None] * net.J, net.w / scales, scales * net.bias, None, "relu")
    before, after = ff.singularities(net), ff.singularities(rescaled)
    assert repr(before) == repr(after)
    np.testing.assert_allclose(before.h1 + before.h2, 2)
    dead = ff.singularities(ff.Network([[0, 0], [1, 1]], [5, 1], activation="relu"))
    assert dead.elimination == ((0,), 0)


def test_the_nearest_two_pairs_are_the_best_of_all(rng):
    for _ in range(50):
        found = ff.singularities(network(rng, 6, 2, activation="relu"))
        pairs = combinations(combinations(range(6), 2), 2)
        best = min(found.h2[a] + found.h2[b] for a, b in pairs if len({*a, *b}) == 4)
        assert found.opposite.distance == pytest.approx(np.sqrt(2 * best))


def test_plots_of_relu_runs_show_the_directions(rng):
    net = ff.Network([[1, 0], [3, 0]], [1, 1], activation="relu")
    run = ff.train(net, ff.Dataset(X[:9, :2], X[:9, 2]), ff.GradientDescent(0.01), 2)
    ax = ff.plot.h1(run, ax=Figure().subplots())
    assert "directions" in ax.get_ylabel()
    assert ax.lines[0].get_ydata()[0] == 0
