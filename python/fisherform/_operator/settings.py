"""The settings of a single call and of a batch, as the core takes them."""

from __future__ import annotations

from .._support.arrays import as_integer, as_number, require_type


def as_digits(digits: int | None) -> int:
    """0 is the automatic choice."""
    return 0 if digits is None else as_integer("digits", digits, 1, 100)


def solve_settings(
    damping: float, rtol: float, method: str, max_iterations: int, digits: int | None
) -> tuple[float, float, str, int, int]:
    require_type("method", method, str)
    return (
        as_number("damping", damping),
        as_number("rtol", rtol),
        method,
        as_integer("max_iterations", max_iterations, least=1),
        as_digits(digits),
    )
