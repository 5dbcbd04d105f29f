"""Where is the Fisher matrix singular?

Draws log rcond of a network of three units while the third unit's weights J_3 run over the plane.
The matrix is singular where J_3 meets another unit (overlap), its negative (opposite), or zero, at
which the unit vanishes (elimination). All 250,000 networks take one call.

    python examples/rcond_map.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fisherform as ff

NET = ff.Network([[1.2, 0.3], [-0.5, 1.1], [0.0, 0.0]], [1.0, -0.8, 0.9])
REACH = 2.0


def main(picture: str = "rcond_map.png", side: int = 500) -> np.ndarray:
    axis = np.linspace(-REACH, REACH, side)
    thetas = np.tile(NET.parameters, (side, side, 1))
    thetas[..., 4], thetas[..., 5] = np.meshgrid(axis, axis)
    log_rcond = np.log10(ff.Fisher(NET, ff.Gaussian(1.0)).map(thetas).rcond())

    figure = Figure(figsize=(6.4, 5.2), layout="constrained")
    ax = figure.subplots()
    edge = REACH * side / (side - 1)
    image = ax.imshow(
        log_rcond, "magma", origin="lower", extent=(-edge, edge, -edge, edge), vmin=-12
    )
    figure.colorbar(image, extend="min", label=r"$\log_{10}\,\lambda_{\min}/\lambda_{\max}$")
    places = [("elimination", np.zeros(2))]
    for unit in NET.J[:2]:
        places += [("overlap", unit), ("opposite", -unit)]
    for name, place in places:
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 2}
        ax.annotate(name, place, (0, 20), textcoords="offset points", ha="center", bbox=box)
    ax.set(xlabel="$J_{31}$", ylabel="$J_{32}$", title="The third of three erf units moves")
    figure.savefig(picture, dpi=120)
    return log_rcond


if __name__ == "__main__":
    main(*sys.argv[1:2])
