"""The C and C++ examples against Python. FISHERFORM_EXAMPLES names the folder of their binaries."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fisherform as ff

from oracles import assert_close

FOLDER = os.environ.get("FISHERFORM_EXAMPLES")
INPUTS = ff.Gaussian([[0.8, 0.3], [0.3, 0.6]])
TEACHER = ff.Network([[1.0, -0.5], [0.3, 1.2]], [1.0, -0.7])
needs_examples = pytest.mark.skipif(not FOLDER, reason="build cpp/examples, as .ci/embedding does")


def printed_by(program):
    output = subprocess.check_output(Path(FOLDER, program), text=True)
    return {name: np.array(values, float) for name, *values in map(str.split, output.splitlines())}


def test_the_package_carries_its_headers_and_cmake_files():
    assert Path(ff.get_include(), "fisherform/fisherform.hpp").exists()
    assert Path(ff.get_cmake_dir(), "fisherformConfig.cmake").exists()


@needs_examples
def test_the_simulator_takes_the_path_of_train():
    start = ff.Network([[0.4, 0.1], [-0.2, 0.5]], [0.5, -0.5])
    optimizer = ff.NaturalGradient(0.1, damping=1e-4, line_search=False)
    run = ff.train(start, ff.TeacherStudent(TEACHER, INPUTS), optimizer, 100)
    printed = printed_by("natural_gradient")
    assert_close(printed["theta"], run.final.parameters, 1e-10)
    assert printed["loss"][0] == pytest.approx(run.loss[-1], abs=1e-14)
    assert run.loss[-1] < 1e-8


@needs_examples
def test_the_c_caller_gets_the_same_numbers():
    printed, fisher, v = printed_by("caller"), ff.Fisher(TEACHER, INPUTS), np.arange(1, 7)
    assert_close(printed["dense"], fisher.dense().ravel(), 1e-14)
    assert_close(printed["product"], fisher @ v, 1e-14)
    assert_close(printed["solution"], fisher.solve(v, 1e-3), 1e-12)
    assert printed["logdet"][0] == pytest.approx(fisher.logdet(), abs=1e-11)
