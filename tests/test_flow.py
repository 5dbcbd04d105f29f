import numpy as np
import pytest

import fisherform as ff

import examples
from oracles import assert_close
from processes import ctrl_c_after


def problem(rng, k, n):
    task = ff.TeacherStudent(examples.network(rng, k, n), ff.Gaussian(1))
    return examples.network(rng, k, n), task


def test_with_frozen_units_the_flow_is_a_matrix_exponential(rng):
    from scipy.linalg import expm

    net, task = problem(rng, 3, 4)
    net, free = ff.Network(task.teacher.J, net.w), net.mask(J=False)
    run = ff.flow(net, task, [0, 1, 30], free)
    Q3 = ff.Fisher(net, task.inputs, free).dense()
    for record, time in enumerate([0, 1, 30]):
        expected = task.teacher.w + expm(-time * Q3) @ (net.w - task.teacher.w)
        assert_close(run.network(record).w, expected, 1e-8)
    assert np.array_equal(run.final.J, net.J)


def test_a_flow_resumes(rng):
    net, task = problem(rng, 3, 2)
    parts, whole = ff.flow(net, task, [1, 2]).resume(times=[5]), ff.flow(net, task, [1, 2, 5])
    assert parts.times.tolist() == [1, 2, 5]
    assert_close(parts.parameters, whole.parameters, 1e-8)


def test_a_committee_machine_too_large_for_its_hessian(rng):
    teacher, net = (
        ff.Network(rng.normal(size=(64, 500)) / 500**0.5, np.ones(64)) for _ in range(2)
    )
    task, free = ff.TeacherStudent(teacher, ff.Gaussian(1)), net.mask(w=False)
    run = ff.flow(net, task, [0, 0.05, 5], free)
    euler = ff.train(net, task, ff.GradientDescent(1e-4), 500, free, record="final")
    assert_close(run.parameters[1] - net.parameters, euler.final.parameters - net.parameters, 1e-3)
    assert run.loss[2] < run.loss[0] / 10


def test_ctrl_c_keeps_a_flow(rng):
    net, task = problem(rng, 50, 100)
    with ctrl_c_after(1):
        run = ff.flow(net, task, [0, 1e9])
    assert run.stop_reason == "interrupted"
    assert run.loss[-1] < run.loss[0]


@pytest.mark.parametrize("times", [[], [2, 1], [-1, 1], [np.nan]])
def test_bad_times_are_named(rng, times):
    with pytest.raises(ValueError, match="times"):
        ff.flow(*problem(rng, 2, 2), times)
