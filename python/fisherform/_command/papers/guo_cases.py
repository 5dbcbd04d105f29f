"""The seven experiments in section IV of Guo, Li and Lu (2022)."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from ..._model.inputs import Gaussian
from ..._model.network import Network
from ..._model.tasks import TeacherStudent
from ..._support.arrays import Flags
from ...activations import Activation

# Printed for the six-unit cases. The paper does not say whether 0.05 is a variance.
COVARIANCE, NOISE_VARIANCE, ONLINE_RATE = [[0.8, 0.3], [0.3, 0.6]], 0.05, 0.002
# Assumed for the two-unit cases, where the paper is silent.
INPUT_VARIANCE, AVERAGED_RATE = 0.8, 0.1


@dataclass(frozen=True)
class Case:
    """`finals` and `steps` are as printed, for "sgd" and in the two-unit cases for "ngd"."""

    name: str
    figure: int
    task: TeacherStudent
    start: Network
    free: Flags | None
    finals: dict[str, Network]
    steps: dict[str, int]
    reconstructed: bool


@cache
def _printed() -> dict[str, Any]:
    return dict(json.loads((files(__package__) / "guo2022.json").read_bytes())["cases"])


def names() -> list[str]:
    return list(_printed())


def load(name: str, activation: Activation = "erf", *, as_printed: bool = False) -> Case:
    """`name` is whole, or its first two letters. A misprinted case is repaired by default."""
    for whole in names():
        if name.lower() in (whole.lower(), whole[:2].lower()):
            return _case(whole, activation, as_printed)
    raise ValueError(f"unknown case {name!r}: use {', '.join(names())}, all or watanabe")


def _case(name: str, activation: Activation, as_printed: bool) -> Case:
    entry = _printed()[name]
    repairs = {} if as_printed else entry.get("reconstructed", {})
    teacher, start = (
        Network(**(entry | repairs)[key], activation=activation) for key in ("teacher", "start")
    )
    if frozen := entry.get("frozen"):
        task = TeacherStudent(teacher, Gaussian(INPUT_VARIANCE), NOISE_VARIANCE)
        free = start.mask(*([unit not in frozen[layer] for unit in range(2)] for layer in "Jw"))
    else:
        task, free = TeacherStudent(teacher, Gaussian(COVARIANCE), NOISE_VARIANCE), None
    finals = {key: Network(**net, activation=activation) for key, net in entry["finals"].items()}
    steps = entry.get("steps", {})
    return Case(name, entry["figure"], task, start, free, finals, steps, bool(repairs))
