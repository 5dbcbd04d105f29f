"""A value with its standard error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Estimate:
    """Two floats, or two arrays in the shape of the argument."""

    value: Any
    stderr: Any

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8):
            return f"Estimate({np.asarray(self.value)} ± {np.asarray(self.stderr)})"
