"""The names in pickles: new ones hold public paths, and those of release 0.1.0 still resolve."""

from __future__ import annotations

import sys
from importlib import import_module
from types import FunctionType, ModuleType

# Each module that a pickle of release 0.1.0 can name, and where its contents are.
_MOVED = {
    "_errors": "_support.errors",
    "_history": "_learning.history",
    "_inputs": "_model.inputs",
    "_locations": "_support.locations",
    "_native": "_support.native",
    "_network": "_model.network",
    "_optimizers": "_learning.optimizers",
    "_run": "_learning.run",
    "_singularities": "_model.singularities",
    "_sweep": "_learning.sweep",
    "_tasks": "_model.tasks",
}


def alias_released_modules() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"fisherform.{old}"] = import_module(f"fisherform.{new}")
    # Its contents are in several files now, and all are public.
    sys.modules["fisherform._fisher"] = import_module("fisherform")


class _PublicPath(str):
    """A class's `__module__`: it reads as the public module, and as a key finds the defining one.

    pickle writes the text, while `inspect.getsource` and `typing.get_type_hints` look in
    `sys.modules[cls.__module__]`. A plain string would serve only one of the two.
    """

    home: str

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.home)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.home)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def publish(name: str) -> None:
    """Make all that a module exports pickle under its name, and so on for exported modules."""
    module = sys.modules[name]
    for export in module.__all__:
        value = getattr(module, export)
        if isinstance(value, ModuleType):
            publish(value.__name__)
        else:
            _rename(value, name)


def _rename(value: object, public: str) -> None:
    home = getattr(value, "__module__", None) or ""
    if not (home.startswith("fisherform.") and "._" in home):
        return
    # Tools such as pytest-xdist send a warning's module between processes, and take only a str.
    if isinstance(value, FunctionType) or (isinstance(value, type) and issubclass(value, Warning)):
        value.__module__ = public
    elif isinstance(value, type):
        members = dict(vars(value))
        path = _PublicPath(public)
        path.home = home
        value.__module__ = path
        # Python 3.13 and later forget a class's line when its module is set.
        if "__firstlineno__" in members:
            type.__setattr__(value, "__firstlineno__", members["__firstlineno__"])
        for member in members.values():
            if isinstance(member, FunctionType):
                _rename(member, public)
