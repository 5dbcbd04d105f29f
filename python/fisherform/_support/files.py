"""Reading .npz archives, and writing files whole or not at all."""

from __future__ import annotations

import io
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A seekable file whose contents reach `path` only if the block succeeds.

    An existing file keeps its permissions. A pipe or device is written through.
    """
    try:
        old = os.stat(path := os.fspath(path))
    except FileNotFoundError:
        old = None
    if old is not None and not stat.S_ISREG(old.st_mode):
        with open(path, "wb") as device, spooled(device) as file:
            yield file
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    temporary = target.with_name(f".{uuid4().hex}.tmp")
    try:
        temporary.touch(0o666 if old is None else 0o600, exist_ok=False)
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror} in {target.parent}") from None
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            if old is not None:
                _inherit_permissions(temporary, target, old)
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _inherit_permissions(new: Path, target: Path, old: os.stat_result) -> None:
    """As far as this user and file system may: only root can give a file away."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, owner, group)
    with suppress(OSError):
        shutil.copystat(target, new)  # the mode and any access list, but the times too
        os.utime(new)


@contextmanager
def spooled(stream: BinaryIO) -> Iterator[BinaryIO]:
    """A file that is copied to `stream` if the block succeeds. NumPy's and SciPy's writers seek."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stream)
        stream.flush()


def read_archive(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    with open(path, "rb") as file:
        return archive_in(file if file.seekable() else io.BytesIO(file.read()), os.fspath(path))


def archive_in(file: BinaryIO, name: str) -> dict[str, NDArray[Any]]:
    """Every array of a .npz file. Pickled objects are refused."""
    try:
        return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        ValueError,
        NotImplementedError,
        OSError,
    ) as error:
        raise ValueError(
            f"{name} is truncated, damaged or not a plain .npz file: {error}"
        ) from None
