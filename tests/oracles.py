"""Independent answers: the definition by quadrature, and Lemma 1 with explicit inverses."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np
from scipy.special import erf, expit, ndtr

import fisherform as ff


class Formulas(NamedTuple):
    """φ, φ′ and φ″, the promised error over max|F|, and the jump of φ′ at zero."""

    value: Callable
    slope: Callable
    curvature: Callable
    tolerance: float = 1e-12
    jump: float = 0.0


def bell(z):
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def logistic_slope(z):
    return expit(z) * expit(-z)


def two_lines(left, at_kink):
    return Formulas(
        lambda z: np.where(z > 0, z, left * z),
        lambda z: np.where(z > 0, 1.0, np.where(z < 0, left, at_kink)),
        np.zeros_like,
        jump=1 - left,
    )


def polynomial(coefficients):
    p = np.polynomial.Polynomial(coefficients)
    return Formulas(p, p.deriv(), p.deriv(2))


def analytic(function):
    """The slope by a complex step, and the curvature from differences of that."""

    def slope(z):
        return function(z + 1e-30j).imag / 1e-30

    return Formulas(function, slope, lambda z: (slope(z + 1e-5) - slope(z - 1e-5)) / 2e-5, 1e-8)


# One entry for each of ff.activations.names().
BUILT_IN = {
    "erf": Formulas(
        lambda z: erf(z / np.sqrt(2)), lambda z: 2 * bell(z), lambda z: -2 * z * bell(z)
    ),
    "tanh": Formulas(
        np.tanh,
        lambda z: 4 * logistic_slope(2 * z),
        lambda z: -8 * np.tanh(z) * logistic_slope(2 * z),
        1e-9,
    ),
    "relu": two_lines(0, 0),
    "leaky_relu": two_lines(0.01, 0.01),
    "abs": two_lines(-1, 0),
    "gelu": Formulas(
        lambda z: z * ndtr(z), lambda z: ndtr(z) + z * bell(z), lambda z: (2 - z * z) * bell(z)
    ),
    "sigmoid": Formulas(expit, logistic_slope, lambda z: -np.tanh(z / 2) * logistic_slope(z), 1e-9),
    "softplus": Formulas(lambda z: np.logaddexp(0, z), expit, logistic_slope, 1e-9),
    "silu": Formulas(
        lambda z: z * expit(z),
        lambda z: expit(z) + z * logistic_slope(z),
        lambda z: (2 - z * np.tanh(z / 2)) * logistic_slope(z),
        1e-9,
    ),
    "identity": polynomial([0, 1]),
    "square": polynomial([0, 0, 1]),
}


def formulas(activation):
    if isinstance(activation, ff.activations.LeakyReLU):
        return two_lines(activation.slope, 0 if activation.slope == -1 else activation.slope)
    if isinstance(activation, ff.activations.Polynomial):
        return polynomial(activation.coefficients)
    if isinstance(activation, ff.activations.Custom):
        return analytic(activation.function)
    return BUILT_IN[activation]


def outputs_and_jacobian(net, X):
    """f as (samples, N) and its gradient as (samples, N, P), by the chain rule."""
    w = np.atleast_2d(net.w)
    h = X @ net.J.T + (0 if net.bias is None else net.bias)
    phi = formulas(net.activation)
    value, slope = phi.value(h), phi.slope(h)
    signal, eye = w * slope[:, None, :], np.eye(len(w))
    parts = [np.einsum("tpi,ta->tpia", signal, X)]
    if net.bias is not None:
        parts.append(signal)
    parts.append(np.einsum("pq,ti->tpqi", eye, value))
    if net.output_bias is not None:
        parts.append(np.broadcast_to(eye, (len(X), *eye.shape)))
    jacobian = np.concatenate([part.reshape(len(X), len(w), -1) for part in parts], axis=2)
    return value @ w.T + (0 if net.output_bias is None else net.output_bias), jacobian


def nodes(inputs, n, points=301):
    """A trapezoid rule along each direction of positive variance, of which there may be two."""
    if isinstance(inputs, ff.Dataset):
        return inputs.X, np.full(len(inputs.X), 1 / len(inputs.X))
    if isinstance(inputs, ff.GaussianMixture):
        rules = [nodes(component, n, points) for component in inputs.components]
        shares = [weight * rule[1] for weight, rule in zip(inputs.weights, rules, strict=True)]
        return np.concatenate([rule[0] for rule in rules]), np.concatenate(shares)
    variances, axes = np.linalg.eigh(inputs.cov if inputs.cov.ndim == 2 else np.eye(n) * inputs.cov)
    root = (axes * np.sqrt(abs(variances)))[:, variances > 1e-13 * variances.max()]
    assert root.shape[1] <= 2
    grid = np.meshgrid(*[np.linspace(-9, 9, points)] * root.shape[1])
    white = np.stack([axis.ravel() for axis in grid], axis=1)
    shares = np.exp(-(white**2).sum(axis=1) / 2)
    return white @ root.T + (0 if inputs.mean is None else inputs.mean), shares / shares.sum()


def fisher_by_definition(net, inputs, points=301):
    X, shares = nodes(inputs, net.input_size, points)
    rows = outputs_and_jacobian(net, X)[1] * np.sqrt(shares)[:, None, None]
    rows = rows.reshape(-1, net.parameters.size)
    return rows.T @ rows


def loss_by_definition(net, teacher, inputs):
    """The excess loss and its gradient."""
    X, shares = nodes(inputs, net.input_size)
    outputs, jacobian = outputs_and_jacobian(net, X)
    residual = outputs - outputs_and_jacobian(teacher, X)[0]
    return shares @ (residual**2).sum(axis=1) / 2, np.einsum(
        "t,tp,tpu->u", shares, residual, jacobian
    )


def explicit_lemma(Ji, Jj, cov):
    """B⁻¹, A, Q1, Q2 and Q3 as the paper defines them."""
    B = np.linalg.inv(cov) + np.outer(Ji, Ji)
    A = np.linalg.inv(B + np.outer(Jj, Jj))
    gain = 2 / np.pi * np.sqrt(np.linalg.det(A) / np.linalg.det(cov))
    cosine = Ji @ cov @ Jj / np.sqrt((1 + Ji @ cov @ Ji) * (1 + Jj @ cov @ Jj))
    return (
        np.linalg.inv(B),
        A,
        gain * A,
        gain * np.linalg.solve(B, Jj),
        2 / np.pi * np.arcsin(cosine),
    )


def _assemble(w, n, blocks, dtype):
    k = len(w)
    F = np.zeros((k * n + k, k * n + k), dtype)
    for i, j in np.ndindex(k, k):
        q1, q2, q3 = blocks(i, j)
        F[i * n : i * n + n, j * n : j * n + n] = q1 * w[i] * w[j]
        F[i * n : i * n + n, k * n + j] = F[k * n + j, i * n : i * n + n] = q2 * w[i]
        F[k * n + i, k * n + j] = q3
    return F


def explicit_fim(J, w, cov):
    return _assemble(w, len(cov), lambda i, j: explicit_lemma(J[i], J[j], cov)[2:], float)


def precise_fim(J, w, cov):
    """The same at mpmath's working precision, as an array of its numbers."""
    sigma, units = mpmath.matrix(cov.tolist()), [mpmath.matrix(row.tolist()) for row in J]

    def blocks(i, j):
        u, v = units[i], units[j]
        B = sigma**-1 + u * u.T
        A = (B + v * v.T) ** -1
        gain = 2 / mpmath.pi * mpmath.sqrt(mpmath.det(A) / mpmath.det(sigma))
        lengths = (1 + (u.T * sigma * u)[0]) * (1 + (v.T * sigma * v)[0])
        q3 = 2 / mpmath.pi * mpmath.asin((u.T * sigma * v)[0] / mpmath.sqrt(lengths))
        return np.array((gain * A).tolist()), np.array(list(gain * B**-1 * v)), q3

    return _assemble(w, len(cov), blocks, object)


def central_difference(function, theta, step=1e-5):
    shifts = step * np.eye(len(theta))
    return np.array([function(theta + shift) - function(theta - shift) for shift in shifts]) / (
        2 * step
    )


def assert_close(actual, expected, tolerance):
    """The largest error is within `tolerance` of the largest entry."""
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()
