import json
from pathlib import Path

import numpy as np
import pytest

import fisherform as ff
from fisherform._command.papers import guo_cases

MEASURED = json.loads((Path(__file__).parent / "data/guo2022_measured.json").read_bytes())["cases"]
SIX_UNITS = [name for name in MEASURED if name.startswith("A")]
FLOWS = [
    (name, key) for name in SIX_UNITS for key in ("flow", "flow_tanh") if key in MEASURED[name]
]


def load(name, activation="erf"):
    return guo_cases.load(name[:2], activation, as_printed="reconstructed" not in name)


def theta(state):
    return ff.Network(state["J"], state["w"]).parameters


@pytest.mark.parametrize(("name", "key"), FLOWS)
def test_the_flow_meets_the_checkpoints(name, key):
    case, expected = load(name, "tanh" if "tanh" in key else "erf"), MEASURED[name][key]
    run = ff.flow(case.start, case.task, [expected["time"]])
    assert np.abs(run.final.parameters - theta(expected)).max() < 1e-6
    assert run.loss[-1] == pytest.approx(expected["excess_loss"], rel=1e-6)


@pytest.mark.parametrize("name", SIX_UNITS)
def test_zero_crossings_are_found_between_records(name):
    case, expected = load(name), sorted(MEASURED[name]["w_zero_crossings_unit_time"])
    descent = ff.train(case.start, case.task, ff.GradientDescent(0.001), 400_000, record="final")
    flow = ff.flow(case.start, case.task, [400])
    for run in [flow, descent]:  # the reference has the next time on a coarse grid
        found = sorted([event.unit + 1, event.time] for event in run.events)
        np.testing.assert_allclose(found, expected, atol=0.01, rtol=0.002)
    for event in flow.events:
        assert abs(ff.flow(case.start, case.task, [event.time]).final.w[event.unit]) < 1e-8


@pytest.mark.parametrize("name", [name for name in SIX_UNITS if "rcond_initial" in MEASURED[name]])
def test_true_rcond_of_the_printed_states(name):
    case = load(name)
    for net, key in [(case.start, "rcond_initial"), (case.finals["sgd"], "rcond_printed_final")]:
        assert ff.Fisher(net, case.task.inputs).rcond() == pytest.approx(
            MEASURED[name][key], rel=1e-6, abs=0
        )


@pytest.mark.parametrize("name", [name for name in MEASURED if name.startswith("B")])
def test_descent_stalls_where_natural_gradient_reaches_the_teacher(name):
    case = load(name)
    plain = ff.train(case.start, case.task, ff.GradientDescent(0.1), case.steps["sgd"], case.free)
    expected = theta(MEASURED[name]["gradient_descent_final"])
    assert np.abs(plain.final.parameters - expected).max() < 1e-9
    natural = ff.train(case.start, case.task, ff.NaturalGradient(0.1), case.steps["ngd"], case.free)
    assert np.abs(abs(natural.final.parameters) - abs(case.task.teacher.parameters)).max() < 1e-6
    assert natural.loss[-1] < 1e-12
