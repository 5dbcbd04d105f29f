"""The names of the inputs, by which data frames and labelled values are put in one order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from .arrays import Array, Immutable

Names = tuple[str, ...] | None
_Self = TypeVar("_Self", bound="Labelled")


def _as_names(labels: Iterable[Any]) -> Names:
    """Numbers are positions, which is all that pandas has for an unlabelled array."""
    labels = list(labels)
    return None if all(isinstance(label, Number) for label in labels) else tuple(map(str, labels))


def row_labels(value: Any) -> Names:
    """The index of a pandas frame or series."""
    return _as_names(value.index) if hasattr(type(value), "iloc") else None


def labels_of(value: Any) -> Names:
    """The labels along the last axis: a data frame's columns, or a series' index."""
    if type(value) is np.ndarray:
        return None
    for attribute in ("column_names", "columns"):  # Arrow; pandas and Polars
        if hasattr(type(value), attribute):
            return _as_names(getattr(value, attribute))
    return row_labels(value)


def checked_names(names: Iterable[str] | None, size: int | None) -> Names:
    """The argument `feature_names`, for `size` inputs if that is known."""
    if names is None:
        return None
    listed = [] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"feature_names must be a list of strings, not {names!r:.80}")
    if size not in (None, len(listed)):
        raise ValueError(f"feature_names has {len(listed)} names, but there are {size} inputs")
    return tuple(map(str, listed))


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if names[5:] else "")


def positions(what: str, given: Names, wanted: Names) -> list[int] | None:
    """Where each wanted name is among those given, or None if nothing has to move."""
    if given is None or wanted is None or given == wanted:
        return None
    place, known = {name: at for at, name in enumerate(given)}, set(wanted)
    faults = {
        "missing": [name for name in wanted if name not in place],
        "unexpected": [name for name in given if name not in known],
        "repeated": list(
            {name: 0 for names in (given, wanted) for name, n in Counter(names).items() if n > 1}
        ),
    }
    if found := [f"{fault} {_some(names)}" for fault, names in faults.items() if names]:
        raise ValueError(
            f"the labels of {what} do not match the feature names: {'; '.join(found)}. Select or "
            "rename the columns, or pass plain arrays to match them by position"
        )
    return [place[name] for name in wanted]


def in_order(what: str, array: Array, given: Names, wanted: Names) -> Array:
    """`array` with its last axis, which is labelled `given`, in the order `wanted`."""
    order = positions(what, given, wanted)
    return array if order is None else array.take(order, axis=-1)


class Labelled(Immutable):
    """A value with a part for each input. `feature_names` is None if they have no names."""

    feature_names: Names = None

    def _ordered(self: _Self, names: Names) -> _Self:
        """The same with its inputs in the order `names`. Without names, positions count."""
        if names is None or self.feature_names in (None, names):
            return self
        latest: _Self | None = vars(self).get("_latest_order")
        if latest is None or latest.feature_names != names:
            order = positions(f"the {type(self).__name__}", self.feature_names, names)
            assert order is not None
            latest = self._permuted(order, names)
            self._set(_latest_order=latest)
        return latest

    def _permuted(self: _Self, order: list[int], names: Names) -> _Self:
        """Input a of the result is input order[a] of this, and has the name names[a]."""
        raise NotImplementedError

    def _reduced(self, *arguments: Any) -> tuple[Any, ...]:
        """For `__reduce__`, which cannot pass a keyword: the names follow as state."""
        names = self.feature_names
        return type(self), arguments, None if names is None else {"feature_names": names}
