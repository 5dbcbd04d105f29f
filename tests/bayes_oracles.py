"""Bayesian integrals by direct quadrature and plain Monte Carlo."""

import numpy as np
from scipy.special import erf, logsumexp
from scipy.stats import multivariate_t

import fisherform as ff

ACTIVATIONS = {"erf": lambda h: erf(h / np.sqrt(2)), "tanh": np.tanh}


def one_unit_grid(output_scale, input_bound, points=400):
    """a, b and the log prior mass of each node, for a Gaussian a and a uniform b."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    a, b = np.meshgrid(7 * output_scale * nodes, input_bound * nodes)
    masses = np.log(np.outer(weights, weights)) - (a / output_scale) ** 2 / 2
    return a, b, masses - logsumexp(masses)


def jeffreys_grid(variance, points=400):
    """The same for √det F of one erf unit on the unit box, with F from Gauss–Hermite quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    x, shares = np.polynomial.hermite_e.hermegauss(80)
    h = np.outer(nodes, x * np.sqrt(variance))
    value, slope = ACTIVATIONS["erf"](h), x * np.exp(-(h**2) / 2)
    determinant = (value**2 @ shares) * (slope**2 @ shares) - (value * slope @ shares) ** 2
    a, b = np.meshgrid(nodes, nodes)
    masses = np.log(np.outer(weights * np.sqrt(abs(determinant) + 1e-300), weights * abs(nodes)))
    return a, b, masses - logsumexp(masses)


def prior_distances(task, like, rng, jeffreys=False, draws=6000):
    """H at draws from the default prior, and their weights. The loss and F are the library's."""
    theta = rng.uniform(-1, 1, (draws, like.parameters.size))
    if not jeffreys:
        outputs = like.mask(J=False)
        theta[:, outputs] = rng.normal(size=(draws, outputs.sum()))
    nets = [like.with_parameters(row) for row in theta]
    weights = np.ones(draws)
    if jeffreys:
        weights = np.sqrt(abs(np.linalg.det([ff.Fisher(net, task.inputs).dense() for net in nets])))
    return np.array([task.loss(net) for net in nets]) / task.noise_variance, weights / weights.sum()


def weighted_mean(values, weights):
    mean = weights @ values
    return mean, np.sqrt(weights**2 @ (values - mean) ** 2)


def assert_covers(estimate, truth, largest_error, truth_error=0.0):
    """Within four standard errors, which are themselves small."""
    assert np.all(estimate.stderr <= largest_error)
    assert np.all(abs(estimate.value - truth) <= 4 * np.hypot(estimate.stderr, truth_error))


def one_tanh_unit_evidence(X, y, noise, rng, draws=40_000):
    """F(Xⁿ) and its error for one tanh unit with both biases, by adaptive importance sampling.

    The output weights are integrated exactly. The proposal is a Student's t on one of the two
    mirror-image modes, which are told apart by the sign of the weights' overlap with least squares.
    """
    rows, size = len(y), X.shape[1] + 1
    X1, slope = np.c_[X, np.ones(rows)], np.r_[np.linalg.lstsq(X, y, rcond=None)[0], 0]
    centre, cov = 0.5 * slope, np.diag(np.r_[np.full(size - 1, 0.005), 0.1])
    for count in [draws // 4] * 4 + [draws]:
        proposal = multivariate_t(centre, cov, df=4, seed=rng)
        b = proposal.rvs(count)
        u = np.tanh(b @ X1.T)
        uu, u1, oo = (u * u).sum(1) + noise, u.sum(1), rows + noise
        uy, oy, determinant = u @ y, y.sum(), uu * oo - u1**2
        explained = (uy**2 * oo - 2 * uy * oy * u1 + oy**2 * uu) / determinant
        logs = (explained - y @ y) / (2 * noise) - np.log(determinant / noise**2) / 2
        logs += (1 - size) * np.log(2) - rows / 2 * np.log(2 * np.pi * noise) - proposal.logpdf(b)
        logs[(np.abs(b).max(1) > 1) | (b @ slope < 0)] = -np.inf
        weights = np.exp(logs - logs.max())
        centre, cov = np.average(b, 0, weights), np.cov(b.T, aweights=weights)
    return np.log(draws) - logsumexp(logs), weights.std() / weights.mean() / np.sqrt(draws)
