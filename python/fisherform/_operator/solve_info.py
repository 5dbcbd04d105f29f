"""What a solve reports about itself."""

from __future__ import annotations

from typing import Literal, NamedTuple, NoReturn

Method = Literal[
    "auto", "cholesky", "low_rank", "row_space", "cg", "cg-kronecker", "cg-hermite", "cg-low_rank"
]


class _Fields(NamedTuple):
    method: str
    iterations: int


class SolveInfo(_Fields):
    """How a solve went. It unpacks as (method, iterations).

    `method` is "cholesky", "low_rank", "row_space" or "cg", and `iterations` is the most of any
    right-hand side. `preconditioner` is "kronecker", "hermite" or "low_rank" for "cg", and
    otherwise None. `criterion` says what met `rtol`: the "residual" or the "backward error".
    """

    preconditioner: str | None = None
    criterion: str = "backward error"

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a SolveInfo is immutable")


def solve_info(name: str, iterations: int, backward: bool) -> SolveInfo:
    method, _, preconditioner = name.partition("-")
    info = SolveInfo(method, iterations)
    criterion = "backward error" if backward else "residual"
    vars(info).update(preconditioner=preconditioner or None, criterion=criterion)
    return info
