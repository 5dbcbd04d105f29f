"""Natural gradient against gradient descent, for a student of 10,000 units on two inputs.

The Fisher matrix has 30,000 rows, but a numerical rank of about a hundred. So a natural gradient
step costs little more than the exact gradient itself. Both get the same wall time.

    python examples/wide_student.py [PICTURE]
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure

import fisherform as ff


def losses_in_time(student, task, optimizer, seconds):
    """Rows of (wall time, loss), until the time is up or the loss is down to rounding error."""
    history, net = [(0.0, task.loss(student))], student
    start, steps = time.perf_counter(), 1
    while history[-1][0] < seconds and history[-1][1] > 1e-13:
        run = ff.train(net, task, optimizer, steps, record="final", progress=False)
        net, steps = run.final, 1 + len(history) // 4
        history.append((time.perf_counter() - start, run.loss[-1]))
    return np.array(history)


def main(picture="wide_student.png", units=10_000, seconds=15.0):
    rng = np.random.default_rng(0)
    teacher = ff.Network(1.5 * rng.normal(size=(4, 2)), rng.normal(size=4))
    task = ff.TeacherStudent(teacher, ff.Gaussian([[1.0, 0.3], [0.3, 0.5]]))
    student = ff.Network(rng.normal(size=(units, 2)), rng.normal(size=units) / units)

    # Gradient descent is stable up to 2/λmax, and gets nine tenths of that.
    largest = ff.Fisher(student, task.inputs).eigh(1)[0][0]
    optimizers = {
        "natural gradient": ff.NaturalGradient(1.0, damping=1e-8),
        "gradient descent": ff.GradientDescent(1.8 / largest),
    }
    ax = Figure(figsize=(6, 4), layout="constrained").subplots()
    final = {}
    for name, optimizer in optimizers.items():
        times, losses = losses_in_time(student, task, optimizer, seconds).T
        ax.semilogy(times, np.maximum(losses, 1e-16), marker=".", label=name)
        final[name] = losses[-1]
        print(f"{name}: loss {losses[-1]:.1e} after {times[-1]:.1f} s")
    ax.set(xlabel="wall time in seconds", ylabel="loss", title=f"{units:,} units on two inputs")
    ax.legend()
    ax.figure.savefig(picture, dpi=100)
    return final


if __name__ == "__main__":
    main(*sys.argv[1:2])
