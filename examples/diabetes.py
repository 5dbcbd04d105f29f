"""How far are real inputs from Gaussian, as the Fisher matrix sees them?

Fits a small tanh network to scikit-learn's diabetes data (Efron, Hastie, Johnstone and Tibshirani,
2004), and compares F and Laplace error bars under fitted distributions with those under the data.

    python examples/diabetes.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

import fisherform as ff

PENALTY = 3.0


def error_bars(fisher: ff.Fisher, X: np.ndarray, noise_variance: float) -> np.ndarray:
    """The Laplace posterior's precision is (n·F + penalty·I)/σ². Biases share the prior here."""
    covariance = fisher.inverse(damping=PENALTY / len(X)) * noise_variance / len(X)
    gradients = fisher.net.jacobian(X)
    return np.sqrt(np.einsum("tu,uv,tv->t", gradients, covariance, gradients))


def main(picture: str = "diabetes.png") -> dict[str, tuple[float, float]]:
    X, y = map(scale, load_diabetes(return_X_y=True))
    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": PENALTY, "max_iter": 5000}
    net = ff.Network.from_sklearn(
        MLPRegressor(hidden_layer_sizes=(5,), random_state=0, **settings).fit(X, y)
    )
    noise_variance = 2 * ff.Dataset(X, y).loss(net)

    gaussian = ff.Gaussian.fit(X)
    mixture = ff.GaussianMixture.from_sklearn(GaussianMixture(6, random_state=0).fit(X))
    control = np.random.default_rng(0).multivariate_normal(
        gaussian.mean, gaussian.cov, len(X), method="cholesky"
    )
    # The control is off by sampling noise alone: it compares the Gaussian with a sample of itself.
    comparisons = {
        "Gaussian": (gaussian, X),
        "mixture": (mixture, X),
        "control": (gaussian, control),
    }

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    spectra, bars = figure.subplots(1, 2)
    ff.plot.spectrum(ff.Fisher(net, ff.Dataset(X)).dense(), spectra, label="data", color="black")
    results = {}
    print(f"{'':10}{'error in F':>12}{'bars over 10% too small':>26}")
    for name, (inputs, rows) in comparisons.items():
        fitted, sampled = ff.Fisher(net, inputs), ff.Fisher(net, ff.Dataset(rows))
        error = np.linalg.norm(fitted.dense() - sampled.dense()) / np.linalg.norm(sampled.dense())
        ratios = error_bars(fitted, rows, noise_variance) / error_bars(
            sampled, rows, noise_variance
        )
        results[name] = error, np.mean(ratios < 0.9)
        print(f"{name:10}{error:12.0%}{results[name][1]:26.0%}")
        ff.plot.spectrum(
            (sampled if name == "control" else fitted).dense(), spectra, label=name, marker=""
        )
        bars.hist(ratios, np.linspace(0.6, 1.4, 41), histtype="step", label=name)
    bars.set(xlabel="error bar under the fit ÷ under the rows", ylabel="rows")
    bars.legend()
    figure.savefig(picture, dpi=100)
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
