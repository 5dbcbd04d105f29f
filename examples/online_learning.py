"""The order-parameter equations over online learning at n = 500, for plain and natural gradient.

python examples/online_learning.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fisherform as ff

N, NOISE, SEEDS = 500, 0.01, 3
# The rate, and the time in steps/n.
RULES = {"SGD": (1.0, 150), "natural gradient": (0.1, 100)}


def main(picture: str = "online_learning.png", seeds: int = SEEDS) -> dict[str, float]:
    """Returns each rule's median gap between the simulations' mean loss and the equations'."""
    rng = np.random.default_rng(0)
    B = np.linalg.qr(rng.normal(size=(N, 2)))[0].T
    task = ff.TeacherStudent(ff.Network(B, [1, 1]), ff.Gaussian(1), NOISE)
    # Overlaps well above 1/√n, so that the start ends the plateau, and not the sampling noise.
    net = ff.Network(rng.normal(size=(2, N)) * 0.6 / N**0.5 + 0.2 * B, [1, 1])
    start, frozen_w = ff.online.State.of(net, task), net.mask(w=False)

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    losses, overlaps = figure.subplots(1, 2)
    gaps = {}
    for colour, (name, (eta, end)) in zip(["C0", "C1"], RULES.items(), strict=True):
        natural = name != "SGD"
        rule = (
            ff.NaturalGradient(eta / N, 1, damping=0, line_search=False)
            if natural
            else ff.GradientDescent(eta / N, 1)
        )
        runs = [
            ff.train(net, task, rule, end * N, frozen_w, seed, record=N) for seed in range(seeds)
        ]
        path = ff.online.flow(start, runs[0].steps / N, eta, noise_variance=NOISE, natural=natural)
        for run in runs:
            R = run.parameters[:, : 2 * N].reshape(-1, 2, N) @ B.T
            losses.semilogy(path.times, run.loss, colour, alpha=0.4, linewidth=1)
            overlaps.plot(path.times, R[:, 0], colour, alpha=0.4, linewidth=1)
        losses.semilogy(path.times, path.loss, "k--", linewidth=1)
        overlaps.plot(path.times, path.R[:, 0], "k--", linewidth=1)
        losses.plot([], [], colour, label=f"{name}, η = {eta:g}")
        gaps[name] = np.median(np.abs(np.mean([run.loss for run in runs], axis=0) / path.loss - 1))
        print(f"{name}: the median gap in the loss is {gaps[name]:.1%}")
    losses.plot([], [], "k--", linewidth=1, label="n → ∞")
    losses.set(xlabel="steps / n", ylabel="generalisation error")
    overlaps.set(xlabel="steps / n", ylabel="$R_{00}$ and $R_{01}$")
    losses.legend()
    figure.savefig(picture, dpi=100)
    return gaps


if __name__ == "__main__":
    main(*sys.argv[1:])
