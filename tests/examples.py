"""Random networks and inputs, and Hypothesis strategies that draw them."""

import numpy as np
from hypothesis import strategies as st

import fisherform as ff

generators = st.integers(0, 2**32).map(np.random.default_rng)


def mish(z):
    return z * np.tanh(np.log(1 + np.exp(z)))


# Those whose accuracy does not depend on the size of the weights, and then a custom one too.
CLOSED_FORMS = (
    *ff.activations.names(),
    ff.activations.LeakyReLU(-0.3),
    ff.activations.Polynomial([0.5, -1, 0.3, 0.2]),
)
ACTIVATIONS = (*CLOSED_FORMS, ff.activations.Custom(mish))


def covariance(rng, n, condition=10.0):
    axes = np.linalg.qr(rng.normal(size=(n, n)))[0]
    cov = (axes * np.geomspace(1, 1 / condition, n)) @ axes.T
    return (cov + cov.T) / 2


def weights(rng, k, n):
    """J, w and cov of the paper's model, with ‖J_i‖ near 1."""
    return rng.normal(size=(k, n)) / np.sqrt(n), rng.normal(size=k), covariance(rng, n)


def network(rng, k, n, outputs=None, bias=False, output_bias=False, activation="erf"):
    return ff.Network(
        rng.normal(size=(k, n)) / np.sqrt(n),
        rng.normal(size=(outputs, k) if outputs else k),
        rng.normal(size=k) if bias else None,
        rng.normal(size=outputs or 1) if output_bias else None,
        activation,
    )


def inputs(rng, n, kind):
    if kind == "mixture":
        return ff.GaussianMixture([0.3, 0.7], [inputs(rng, n, "full"), inputs(rng, n, "mean")])
    if kind == "data":
        return ff.Dataset(rng.exponential(size=(700, n)) - 0.5)
    cov = {"scalar": 0.7, "diagonal": rng.uniform(0.3, 1, n)}.get(kind, covariance(rng, n))
    return ff.Gaussian(cov, rng.normal(size=n) if kind == "mean" else None)


DISTRIBUTIONS = ["scalar", "diagonal", "full", "mean", "mixture"]


@st.composite
def papers_models(draw, most_units=7, most_inputs=10):
    return weights(
        draw(generators), draw(st.integers(1, most_units)), draw(st.integers(1, most_inputs))
    )


@st.composite
def networks(draw, n, outputs, most_units=4, activations=("erf", "tanh")):
    k, biases = draw(st.integers(1, most_units)), [draw(st.booleans()) for _ in range(2)]
    return network(draw(generators), k, n, outputs, *biases, draw(st.sampled_from(activations)))


@st.composite
def fishers(draw, most_units=4, most_inputs=10, activations=("erf", "tanh")):
    """Every combination of biases, outputs, activation, inputs and mask."""
    rng, n = draw(generators), draw(st.integers(1, most_inputs))
    net = draw(networks(n, draw(st.sampled_from([None, 1, 3])), most_units, activations))
    scattered = rng.random(net.parameters.size) < 0.7
    scattered[0] = True
    free = draw(st.sampled_from([None, scattered, net.mask(w=False), net.mask(J=False)]))
    return ff.Fisher(net, inputs(rng, n, draw(st.sampled_from([*DISTRIBUTIONS, "data"]))), free)
