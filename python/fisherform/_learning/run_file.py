"""The .npz format of a run, as described in docs/files.md."""

from __future__ import annotations

import json
import os
from typing import Any

import numpy as np

from .._model.inputs import Gaussian, GaussianMixture
from .._model.network import Network
from .._model.tasks import Dataset, TeacherStudent
from .._support.arrays import as_mask
from .._support.files import read_archive, replacing
from .history import History, Setup
from .optimizers import OPTIMIZERS

_FORMAT, _VERSION = "fisherform-run", 1
_RECORDS = ("clock", "parameters", "loss", "crossings", "optimizer_state")
# The constructor arguments of each stored class, which are also its attributes.
_FIELDS: dict[type, tuple[str, ...]] = {
    Network: ("J", "w", "bias", "output_bias", "activation"),
    Gaussian: ("cov", "mean"),
    GaussianMixture: ("weights", "components"),
    TeacherStudent: ("teacher", "inputs", "noise_variance"),
    Dataset: ("X", "y", "noise_variance", "inputs"),
}
_CLASSES = {kind.__name__: kind for kind in (*_FIELDS, *OPTIMIZERS)}


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    """`value` as JSON, with its arrays moved to `arrays` under dotted names."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [_encode(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    for kind in _CLASSES.values():
        if isinstance(value, kind):
            parts = {key: getattr(value, key) for key in _FIELDS.get(kind) or vars(value)}
            return {"class": kind.__name__} | {
                key: _encode(part, f"{name}.{key}", arrays) for key, part in parts.items()
            }
    return value


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    return _CLASSES[value["class"]](
        **{key: _decode(part, arrays) for key, part in value.items() if key != "class"}
    )


def save(path: str | os.PathLike[str], setup: Setup, history: History) -> None:
    arrays = {name: getattr(history, name) for name in _RECORDS}
    encoded = {name: _encode(value, name, arrays) for name, value in vars(setup).items()}
    header = json.dumps({"stop_reason": history.stop_reason, "setup": encoded})
    with replacing(path) as file:
        np.savez(file, format=_FORMAT, version=_VERSION, header=header, **arrays)


def load(path: str | os.PathLike[str]) -> tuple[Setup, History]:
    arrays = read_archive(path)
    if str(arrays.get("format")) != _FORMAT:
        raise ValueError(f"{path} is not a fisherform run file")
    try:
        version = int(arrays["version"])
        if version <= _VERSION:
            return _read_version_1(arrays)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged run file: {cause}") from None
    raise ValueError(
        f"{path} has format version {version}, newer than the {_VERSION} that this release reads; "
        "upgrade fisherform"
    )


def _read_version_1(arrays: dict[str, Any]) -> tuple[Setup, History]:
    header = json.loads(str(arrays["header"]))
    parts = {name: _decode(value, arrays) for name, value in header["setup"].items()}
    parts["free"] = as_mask(parts["free"])
    setup = Setup(**parts)
    history = History(
        stop_reason=header["stop_reason"], **{name: arrays[name] for name in _RECORDS}
    )
    records, size = len(history.clock), setup.start.parameters.size
    if (
        records == 0
        or history.parameters.shape != (records, size)
        or history.loss.shape != (records,)
    ):
        raise ValueError("its records do not match each other or the network")
    return setup, history
