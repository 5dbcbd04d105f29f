"""Every call that docs/api.md shows, against the real signature."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import fisherform as ff
from fisherform._command.cli import _parser

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
SPANS = [
    span for cell in re.findall(r"^\| (`.*?) \|", PAGE, re.M) for span in cell.split("`")[1::2]
]
CALLS = [match.groups() for span in SPANS if (match := re.fullmatch(r"([\w.]+)\((.*)\)", span))]
MODULES = [ff, *filter(inspect.ismodule, (getattr(ff, name) for name in ff.__all__))]
PUBLIC = [(name, getattr(module, name)) for module in MODULES for name in module.__all__]
# The page's names for instances. A method after any other name may be any public class's.
INSTANCES = {"net": ff.Network, "fisher": ff.Fisher, "task": ff.TeacherStudent, "run": ff.Run}


def meanings(path):
    """The callables that a name on the page may stand for."""
    if path in INSTANCES:
        return [INSTANCES[path].__call__]
    if "." not in path:
        return [value for name, value in PUBLIC if name == path]
    owner, name = path.split(".")[-2:]
    owners = [INSTANCES[owner]] if owner in INSTANCES else meanings(owner)
    owners = owners or [value for _, value in PUBLIC if inspect.isclass(value)]
    return [getattr(each, name) for each in owners if callable(getattr(each, name, None))]


def mismatches(shown, function):
    """Names, order and defaults must be true. Optional arguments may be left out at the end."""
    real = dict(inspect.signature(function).parameters)
    real.pop("self", None)
    positional = [name for name, p in real.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    items = [item.strip().partition("=") for item in re.split(r",(?![^(]*\))", shown) if item]
    names = [name for name, _, _ in items]
    cut = next((at for at, name in enumerate(names) if name in ("*", "…")), len(names))
    if names[:cut] != positional[:cut]:
        yield f"the positional arguments are {positional}"
    for name, _, default in items:
        if name not in (*real, "*", "…"):
            yield f"there is no {name}"
        elif default not in ("", "…") and ast.literal_eval(default) != real[name].default:
            yield f"{name} defaults to {real[name].default!r}"
    for name in positional:
        if name not in names and real[name].default is inspect.Parameter.empty:
            yield f"{name} is required"


@pytest.mark.parametrize(("path", "shown"), CALLS, ids=[path for path, _ in CALLS])
def test_a_call_is_as_shown(path, shown):
    faults = [list(mismatches(shown, function)) for function in meanings(path)]
    assert [] in faults, faults or "there is no such name"


def test_the_check_notices_each_kind_of_mistake():
    assert len(CALLS) > 50
    for shown in ["J, w", "J, cov, w", "J, w, cov, out=0", "J, w, cov, *, into"]:
        assert list(mismatches(shown, ff.fim))


def test_the_commands_have_exactly_the_options_shown():
    (commands,) = (action.choices for action in _parser()._actions if action.dest == "command")
    for name, parser in commands.items():
        rows = " ".join(span for span in SPANS if span.startswith(f"fisherform {name} "))
        real = {action.option_strings[0] for action in parser._actions if action.option_strings}
        assert set(re.findall(r"\[(-[\w-]+)", rows)) == real - {"-h"}
