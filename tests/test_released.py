"""What release 0.1.0 stored must open in every later release."""

import json
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fisherform as ff

from processes import output_of

RELEASED = Path(__file__).parent / "data/released"
CONTENTS = json.loads((RELEASED / "contents.json").read_bytes())
RESULTS = json.loads((RELEASED / "results.json").read_bytes())
RUNS = [name for name in CONTENTS if name.startswith("run_")]
# These optimizers choose their own damping or estimate of F, and a release may choose better.
FREE_TO_IMPROVE = ["run_natural_auto", "run_adaptive"]


def unpickled(name):
    return pickle.loads((RELEASED / f"pickles/{name}.pickle").read_bytes())


def assert_holds(value, expected):
    if isinstance(expected, list):
        assert isinstance(value, tuple)
        for item, expected_item in zip(value, expected, strict=True):
            assert_holds(item, expected_item)
    elif not isinstance(expected, dict):
        assert value == expected
    elif "array" in expected:
        stored = np.array(expected["array"], expected["dtype"])
        np.testing.assert_array_equal(value, stored, strict=True)
    else:
        kind = type(value)
        assert kind.__name__ == expected["class"]
        if expected["class"] != "Fraction":
            assert kind is getattr(ff if kind.__name__ in ff.__all__ else ff.bayes, kind.__name__)
        for name in expected.keys() - {"class"}:
            assert_holds(getattr(value, name), expected[name])


def assert_result(actual, name):
    np.testing.assert_allclose(actual, RESULTS[name], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", CONTENTS)
def test_a_pickle_opens_whole(name):
    value = unpickled(name)
    assert_holds(value, CONTENTS[name])
    assert CONTENTS[name]["class"] in repr(value)
    assert_holds(pickle.loads(pickle.dumps(value)), CONTENTS[name])


def test_a_pickle_opens_before_the_package_is_imported():
    code = "import pickle; print(pickle.load(open('data/released/pickles/run_flow.pickle', 'rb')))"
    assert output_of(code).startswith("Run(3 records")


def test_pickled_classes_and_functions_are_the_public_ones():
    for path, found in pickle.loads((RELEASED / "definitions.pickle").read_bytes()).items():
        assert found is pkgutil.resolve_name(path), path


def test_unpickled_values_compute():
    for name in ["fisher", "fisher_general", "fisher_dataset"]:
        assert_result(unpickled(name).dense(), name)
    for name in ["teacher_student", "dataset"]:
        assert_result(unpickled(name).gradient(unpickled("run_flow").start), name)
    posterior = unpickled("posterior")
    assert_result(posterior.predict(posterior.data.X), "predictions")
    assert np.array_equal(posterior.network(3).parameters, posterior.samples[3])
    assert "<- best" in str(unpickled("selection"))
    assert unpickled("natural_gradient") == ff.NaturalGradient(0.2, 8, 0.5, False)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_file_opens_whole(name):
    assert_holds(ff.Run.load(RELEASED / f"{name}.npz"), CONTENTS[name])


@pytest.mark.parametrize("source", ["file", "pickle"])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes(tmp_path, name, source):
    run = ff.Run.load(RELEASED / f"{name}.npz") if source == "file" else unpickled(name)
    longer = run.resume(5) if run.optimizer else run.resume(times=[3])
    assert longer.times[-1] == pytest.approx(1.5 * run.times[-1])
    assert np.array_equal(longer.parameters[: len(run.times)], run.parameters)
    if name in FREE_TO_IMPROVE:
        assert longer.loss[-1] < run.loss[0]
    else:
        assert_result(longer.parameters[-1], name)
    longer.save(tmp_path / "run.npz")
    assert np.array_equal(ff.Run.load(tmp_path / "run.npz").parameters, longer.parameters)


@pytest.mark.parametrize("name", ["network.json", "network.npz"])
def test_a_network_file_gives_its_matrix(tmp_path, name):
    command = ["fisherform", "fim", RELEASED / name, "-o", tmp_path / "F.npy"]
    subprocess.run([sys.executable, "-m", *command], check=True)
    assert_result(np.load(tmp_path / "F.npy"), name)
