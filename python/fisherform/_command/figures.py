"""Figures that the command line writes to files, with no display."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .streams import writing


@contextmanager
def figure_file(path: Path, panels: int, title: str) -> Iterator[list[Any]]:
    """A row of axes, which is saved if the block succeeds. Bad paths fail before it starts."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError('plots need Matplotlib: pip install "fisherform[plot]"') from None
    figure = Figure(figsize=(4 * panels, 3.5), layout="constrained")
    figure.suptitle(title)
    kind = path.suffix[1:].lower() or "png"
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: use a name that ends in .png, .pdf or .svg")
    with writing(path) as file:
        yield list(figure.subplots(1, panels, squeeze=False)[0])
        figure.savefig(file, format=kind, dpi=110)
