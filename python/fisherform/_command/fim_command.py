"""`fisherform fim`: one network's Fisher matrix, as a summary, an array and a picture."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .. import plot
from .._model.network import Network
from .._model.network_file import read_network
from .._model.singularities import singularities
from .._operator.fisher import Fisher
from .._support.arrays import Array
from .._support.errors import PrecisionWarning
from .._support.files import replacing
from .figures import figure_file
from .papers import guo_cases

# A summary should be quick, and these grow as P³ and k².
_LARGEST_SPECTRUM, _MOST_UNITS = 5000, 10_000


def run_fim(
    source: Path | None, activation: str | None, output: Path | None, picture: Path | None
) -> None:
    if source is None:
        case = guo_cases.load("A1")
        net, inputs = case.start, case.task.inputs
    else:
        net, inputs = read_network(source)
    if activation is not None:
        net = Network(net.J, net.w, net.bias, net.output_bias, activation)
    fisher = Fisher(net, inputs)
    paths = [path.resolve() for path in (source, output, picture) if path is not None]
    if len(set(paths)) < len(paths):
        raise ValueError("the network, the output and the plot must be different files")
    with ExitStack() as files:
        array = output and files.enter_context(replacing(output))
        panels = 2 if fisher.shape[0] <= _LARGEST_SPECTRUM else 1
        axes = picture and files.enter_context(figure_file(picture, panels, repr(fisher.net)))
        F = fisher.dense() if array or axes else None
        _say("network", f"{fisher.net!r}, from {source or 'Guo, Li and Lu (2022), eq. 37-38'}")
        _say("input", repr(fisher.inputs))
        _say("Fisher", f"{fisher.shape[0]} x {fisher.shape[1]}, trace {fisher.trace():.10g}")
        eigenvalues = _report_spectrum(fisher)
        _report_singularities(fisher.net)
        if array and F is not None:
            np.save(array, F)
        if axes and F is not None:
            plot.matrix(F, axes[0])
            if eigenvalues is not None:
                plot.spectrum(eigenvalues, axes[1])
    for path in filter(None, (output, picture)):
        _say("wrote", str(path))


def _say(label: str, text: str) -> None:
    print(f"{label:<12}{text}", flush=True)


def _report_spectrum(fisher: Fisher) -> Array | None:
    if fisher.shape[0] > _LARGEST_SPECTRUM:
        _say("rcond", f"skipped above {_LARGEST_SPECTRUM} parameters; use Fisher.rcond in Python")
        return None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PrecisionWarning)
        values = fisher.eigenvalues()
        # Where rescaling a unit changes nothing, rcond skips those directions.
        rescalable = fisher.net._traits.homogeneity > 0
        rcond = fisher.rcond() if rescalable else values[0] and values[0] / values[-1]
    unresolved = any(warning.category is PrecisionWarning for warning in caught)
    _say("eigenvalues", f"{values[0]:.6g} to {values[-1]:.6g}")
    if rcond == 0 and fisher._core.nullity():
        _say("rcond", "0 (singular by structure)")
    else:
        caveat = " (unresolved: rounding error may dominate it)" * unresolved
        _say("rcond", f"{rcond:.6g}{', without the scaling directions' * rescalable}{caveat}")
    return values


def _report_singularities(net: Network) -> None:
    if net.hidden_units > _MOST_UNITS:
        _say("nearest", f"singularities skipped above {_MOST_UNITS} hidden units")
        return
    scaled = ", with each J_i scaled to length 1" if net._traits.homogeneity else ""
    print(f"nearest singularities (units count from 0{scaled})")
    found = singularities(net)
    for kind in ("overlap", "opposite", "elimination"):
        if nearest := getattr(found, kind):
            pairs = (nearest.units[at : at + 2] for at in range(0, len(nearest.units), 2))
            units = ", with ".join(" and ".join(map(str, pair)) for pair in pairs)
            plural = "s" * (len(nearest.units) > 1)
            print(f"  {kind:<12}unit{plural} {units}, distance {nearest.distance:.4g}")
