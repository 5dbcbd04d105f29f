"""A Markdown report that is printed as it grows, and saved beside its figures."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ..._support.files import replacing


class Report:
    def __init__(self, folder: Path, title: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._paragraphs: list[str] = []
        self.add(f"# {title}")

    def add(self, paragraph: str) -> None:
        self._paragraphs.append(paragraph)
        print(paragraph, end="\n\n", flush=True)

    def table(self, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
        cells = [list(header), *([str(cell) for cell in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        self.add("\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells))

    def save(self, name: str) -> None:
        with replacing(self.folder / name) as file:
            file.write(("\n\n".join(self._paragraphs) + "\n").encode())
        print(f"wrote {self.folder / name} and its figures")
