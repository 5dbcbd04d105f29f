import numpy as np
import pytest

import fisherform as ff

from oracles import assert_close


def test_the_plateau_of_a_committee_machine_is_a_saddle(rng):
    K = 3
    task = ff.TeacherStudent(ff.Network(np.eye(K), np.ones(K)), ff.Gaussian(1))
    net = ff.Network(0.3 + 0.01 * rng.normal(size=(K, K)), np.ones(K))
    point = ff.critical_point(net, task, net.mask(w=False))
    assert point.kind == "saddle"
    assert point.gradient_norm < 1e-12
    # Saad and Solla's symmetric fixed point.
    assert point.loss == pytest.approx(K / 6 - K**2 / np.pi * np.arcsin(1 / (2 * K)), rel=1e-8)
    assert point.index == (point.eigenvalues < -1e-8).sum() > 0


def test_safran_and_shamirs_spurious_minimum():
    task = ff.TeacherStudent(ff.Network(np.eye(6), np.ones(6), activation="relu"), ff.Gaussian(1))
    J = np.vstack([np.c_[1.04 * np.eye(5) - 0.05, np.full(5, 0.31)], [0.22] * 5 + [-0.6]])
    net = ff.Network(J, np.ones(6), activation="relu")
    free = net.mask(w=False)
    point = ff.critical_point(net, task, free)
    assert point.kind == "minimum"
    assert (point.loss, point.eigenvalues[0]) == pytest.approx((0.02508058, 0.00470035), abs=1e-8)
    assert ff.flow(net, task, [1e4], free).loss[-1] == pytest.approx(point.loss, abs=1e-10)


@pytest.mark.parametrize(("activation", "flat"), [("erf", 0), ("relu", 2)])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_a_teacher_is_a_minimum_in_any_units(activation, flat, scale):
    teacher = ff.Network(np.diag([1, 1 / scale]), [scale, scale], activation=activation)
    task = ff.TeacherStudent(teacher, ff.Gaussian([1, scale**2]))
    point = ff.critical_point(teacher.with_parameters(1.03 * teacher.parameters), task)
    assert (point.kind, point.index, point.flat) == ("minimum", 0, flat)
    assert_close(point.network([[0.3, scale]]), teacher([[0.3, scale]]), 1e-10)


def test_a_slope_without_a_critical_point_is_an_error():
    # The loss falls towards that of a step function, at an infinite weight.
    data = ff.Dataset([[-1.0], [1e-9], [1.0]], [-1, 1e9, 1])
    with pytest.raises(ff.ConvergenceError, match="no critical point"):
        ff.critical_point(ff.Network([[30.0]], [1.0]), data, [True, False])
