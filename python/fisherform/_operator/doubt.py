"""The warning for a result that the core could not resolve."""

from __future__ import annotations

import warnings

from .._support.errors import PrecisionWarning

# The largest part of the error, the digits used, and whether more would help.
Doubt = tuple[str, int, bool]


def warn(what: str, doubt: Doubt, *, amplified: bool = True) -> None:
    """Warn the caller's caller. `amplified` is false for the entries of F themselves."""
    cause, digits, more_would_help = doubt
    precision = "this precision" if more_would_help else f"{digits} digits"
    higher = "digits=33 or digits=100" if digits <= 16 else "digits=100"
    remedies = [f"pass {higher} (slower)"] if more_would_help else []
    if cause == "distortion":
        source = "the approximation of the activation"
        reason = "its values or its expansion are not accurate enough for so small a result"
        if not more_would_help:
            reason += ", and more digits cannot help"
    elif cause == "floor" or not amplified:
        source = "error in the entries of the Fisher matrix"
        reason = (
            "units that are nearly dead, saturated or very steep on these inputs lose their "
            f"digits in {precision}"
        )
        remedies.append("standardise the inputs")
    else:
        source = "rounding error"
        reason = f"the Fisher matrix is too close to singular for {precision}"
    if amplified:
        remedies.append("add damping, or freeze the redundant parameters with free")
    advice = f"; {', '.join(remedies)}" if remedies else ""
    warnings.warn(f"{source} may dominate {what}: {reason}{advice}", PrecisionWarning, stacklevel=4)
