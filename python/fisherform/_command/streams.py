"""Standard output as a file named "-", and as a pipe that may close early."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from .._support.files import replacing, spooled

DASH = Path("-")


class _Droppable:
    """A stream that drops its output once the reader has gone, so that the work can finish."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:  # Python flushes the stream again at exit
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, data: Any) -> int:
        with self._dropping():
            self._stream.write(data)
        return len(data)

    def flush(self) -> None:
        with self._dropping():
            self._stream.flush()


@contextmanager
def surviving_closed_pipes() -> Iterator[None]:
    out, err = (cast(TextIO, stream and _Droppable(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            print(end="", flush=True)


def is_standard_output(path: Path | None) -> bool:
    """Whether it is "-", or another name for the same file, such as /dev/stdout."""
    if path is None or path == DASH:
        return path is not None
    with suppress(OSError, AttributeError):  # no such file, or no standard output
        return path != Path(os.devnull) and os.path.samestat(
            path.stat(), os.fstat(sys.stdout.fileno())
        )
    return False


@contextmanager
def writing(path: Path, binary: bool = True) -> Iterator[BinaryIO]:
    """As `replacing`, but `path` may be standard output."""
    if not is_standard_output(path):
        target = replacing(path)
    elif sys.stdout is None:
        raise ValueError("standard output is closed")
    elif binary and sys.stdout.isatty():
        raise ValueError("standard output is a terminal: redirect it, or use --format csv")
    else:
        target = spooled(cast(BinaryIO, _Droppable(sys.stdout.buffer)))
    with target as file:
        yield file
