"""The formats in which the command line writes a matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._support.arrays import Array
from .streams import writing

_LARGEST_MAT = 16_383  # MATLAB reads no variable of 2 GiB from a version 5 file


def _write_mat(file: Any, F: Array) -> None:
    from scipy.io import savemat

    savemat(file, {"F": F})


FORMATS: dict[str, Callable[[BinaryIO, Array], None]] = {
    "npy": np.save,
    "npz": lambda file, F: np.savez(file, F=F),
    "csv": lambda file, F: np.savetxt(file, F, "%.17g", ","),
    "mat": _write_mat,
}


@contextmanager
def matrix_file(path: Path, kind: str | None, size: int) -> Iterator[Callable[[Array], None]]:
    """A function that writes the matrix. Bad paths and sizes fail before the block starts."""
    kind = kind or path.suffix[1:].lower()
    if kind == "mat" and size > _LARGEST_MAT:
        raise ValueError(f"a .mat file holds up to {_LARGEST_MAT} parameters, not {size}: use .npy")
    with writing(path, binary=kind != "csv") as file:
        yield partial(FORMATS.get(kind, FORMATS["npy"]), file)
