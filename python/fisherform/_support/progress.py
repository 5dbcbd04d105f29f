"""Progress bars, which appear only once work has taken a while."""

from __future__ import annotations

from typing import Any


def progress_bar(description: str, total: float, enabled: bool) -> Any:
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(
        desc=description, total=total, disable=not enabled, delay=2, leave=False, bar_format=layout
    )
