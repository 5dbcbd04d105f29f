"""The examples against Python. FISHERFORM_EXAMPLES names the folder of their binaries."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import fisherform as ff

from oracles import assert_close
from processes import output_of

FOLDER = os.environ.get("FISHERFORM_EXAMPLES")
EIGEN = os.environ.get("FISHERFORM_EIGEN")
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
@pytest.mark.parametrize("program", ["natural_gradient", "simulator"], ids=["cxx", "fortran"])
def test_the_simulator_takes_the_path_of_train(program):
    start = ff.Network([[0.4, 0.1], [-0.2, 0.5]], [0.5, -0.5])
    optimizer = ff.NaturalGradient(0.1, damping=1e-4, line_search=False)
    run = ff.train(start, ff.TeacherStudent(TEACHER, INPUTS), optimizer, 100)
    printed = printed_by(program)
    assert_close(printed["theta"], run.final.parameters, 1e-10)
    assert printed["loss"][0] == pytest.approx(run.loss[-1], abs=1e-14)
    assert run.loss[-1] < 1e-8
    if program == "simulator":
        assert_close(printed["eigenvalues"], ff.Fisher(run.final, INPUTS).eigenvalues(), 1e-9)


@needs_examples
def test_the_c_caller_gets_the_same_numbers():
    printed, fisher, v = printed_by("caller"), ff.Fisher(TEACHER, INPUTS), np.arange(1, 7)
    assert_close(printed["dense"], fisher.dense().ravel(), 1e-14)
    assert_close(printed["product"], fisher @ v, 1e-14)
    assert_close(printed["solution"], fisher.solve(v, 1e-3), 1e-12)
    assert printed["logdet"][0] == pytest.approx(fisher.logdet(), abs=1e-11)


BESIDE_AN_EXTENSION = """
import ctypes, os
def load():
    return ctypes.CDLL(os.environ["EXTENSION"], ctypes.RTLD_GLOBAL)
if os.environ["FIRST"] == "extension":
    load()
import numpy as np, fisherform as ff
for k, n in np.ndindex(12, 3):
    rng = np.random.default_rng(k)
    net = ff.Network(rng.normal(size=(k + 1, n + 1)), rng.normal(size=k + 1), activation="tanh")
    fisher = ff.Fisher(net, ff.Gaussian(np.eye(n + 1)))
    F, x = np.empty(fisher.shape), np.ones(fisher.shape[0])
    load().fill_and_solve(k + 1, n + 1, net.parameters.ctypes, F.ctypes, x.ctypes)
    np.testing.assert_allclose(fisher.dense(), F, rtol=0, atol=1e-13 * F.max())
    np.testing.assert_allclose(fisher.solve(np.ones_like(x), 1.0), x, rtol=0, atol=1e-9)
"""


@pytest.mark.skipif(not EIGEN, reason="slow: set FISHERFORM_EIGEN to Eigen's include folder")
@pytest.mark.skipif(ff.get_config()["simd"] == "baseline", reason="needs AVX2")
def test_an_extension_with_other_flags_lives_beside_the_package(tmp_path):
    library, source = tmp_path / "extension.so", Path(__file__).parent / "cpp/extension.cpp"
    flags = ["-std=c++17", "-O0", "-march=x86-64-v3", "-shared", "-fPIC"]
    includes = [f"-I{ff.get_include()}", f"-I{EIGEN}"]
    subprocess.run(["c++", *flags, *includes, source, "-o", library], check=True)
    for variant in ff.get_config()["simd_available"]:
        for first in ["extension", "package"]:
            settings = {"EXTENSION": str(library), "FIRST": first, "FISHERFORM_SIMD": variant}
            output_of(BESIDE_AN_EXTENSION, MALLOC_PERTURB_="85", **settings)

    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    symbols = [line.split(maxsplit=2)[1:] for line in symbols.splitlines()]
    # A definition that is not inline would clash between two files of one program.
    assert [name for kind, name in symbols if kind in "TDBR"] == ["fill_and_solve"]
    # The loader merges these across the process, so each must be named for its SIMD width.
    merged = [name for kind, name in symbols if kind == "u" and "fisherform::" in name]
    assert merged
    assert [name for name in merged if "fisherform::simd256::" not in name] == []
