"""A refill from C++, built against the installed headers, beside ff.fim from Python."""

import os
import subprocess
import sysconfig
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fisherform as ff

from .measure import duration, race, table
from .problems import weights


def main() -> None:
    eigen = Path(sysconfig.get_path("purelib"), "cmeel.prefix/include/eigen3")
    flags = [
        "-std=c++17",
        "-O3",
        "-DNDEBUG",
        "-march=native",
        f"-I{ff.get_include()}",
        f"-I{eigen}",
    ]
    with TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("refill.cpp"), Path(folder, "refill")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        fim = partial(ff.fim, *weights(6, 2))
        rounds = [(float(subprocess.check_output(program)), *race(fim, rounds=1)) for _ in range(7)]
    compiled, python = map(median, zip(*rounds, strict=True))
    row = [duration(compiled), duration(python), f"{compiled / python:.2f}"]
    table("Embedding, k = 6, n = 2", "C++ update and fill | `ff.fim` | Ratio", [row])
