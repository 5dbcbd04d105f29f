import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fisherform as ff

import examples
from oracles import assert_close, central_difference, loss_by_definition, outputs_and_jacobian


@st.composite
def problems(draw, most_inputs=4, kinds=(*examples.DISTRIBUTIONS, "data")):
    """A student, and a task whose teacher differs from it in width, biases and activation."""
    rng, n = draw(examples.generators), draw(st.integers(1, most_inputs))
    outputs = draw(st.sampled_from([None, 2]))
    student, teacher = (draw(examples.networks(n, outputs, most_units=3)) for _ in range(2))
    inputs = examples.inputs(rng, n, draw(st.sampled_from(kinds)))
    if isinstance(inputs, ff.Dataset):
        return student, ff.Dataset(inputs.X, teacher(inputs.X) + 0.3)
    return student, ff.TeacherStudent(teacher, inputs, noise_variance=0.1)


@settings(max_examples=25)
@given(problems(most_inputs=2, kinds=examples.DISTRIBUTIONS))
def test_loss_and_gradient_match_the_definition(problem):
    student, task = problem
    loss, gradient = loss_by_definition(student, task.teacher, task.inputs)
    assert task.loss(student) == pytest.approx(loss, rel=1e-9, abs=1e-10)
    np.testing.assert_allclose(task.gradient(student), gradient, rtol=1e-9, atol=1e-9)


@given(problems(kinds=["data"]))
def test_loss_and_gradient_on_data_match_the_chain_rule(problem):
    student, task = problem
    outputs, jacobian = outputs_and_jacobian(student, task.X)
    residual = outputs - task.y.reshape(outputs.shape)
    assert task.loss(student) == pytest.approx((residual**2).sum(axis=1).mean() / 2, rel=1e-12)
    gradient = np.einsum("tp,tpu->u", residual, jacobian) / len(outputs)
    assert_close(task.gradient(student), gradient, 1e-12)


@given(problems())
def test_derivatives_match_finite_differences(problem):
    student, task = problem
    at = student.with_parameters
    gradient = central_difference(lambda theta: task.loss(at(theta)), student.parameters)
    hessian = central_difference(lambda theta: task.gradient(at(theta)), student.parameters)
    np.testing.assert_allclose(task.gradient(student), gradient, rtol=1e-7, atol=1e-8)
    assert_close(task.hessian(student), hessian, 1e-7)
    assert np.array_equal(task.hessian(student), task.hessian(student).T)


@given(problems(kinds=examples.DISTRIBUTIONS), examples.generators)
def test_the_teacher_is_a_minimum_whose_hessian_is_the_fisher_matrix(problem, rng):
    task = problem[1]
    teacher = task.teacher
    assert_close(task.hessian(teacher), ff.Fisher(teacher, task.inputs).dense(), 1e-13)
    for distance in [0, 1e-12, 1e-9]:
        theta = teacher.parameters + distance * rng.normal(size=teacher.parameters.size)
        assert 0 <= task.loss(teacher.with_parameters(theta)) < 1e-14


def test_a_wide_gradient_matches_a_finite_difference(rng):
    task = ff.TeacherStudent(examples.network(rng, 150, 90), examples.inputs(rng, 90, "mean"))
    student = examples.network(rng, 300, 90, bias=True)
    v = rng.normal(size=student.parameters.size) / 100
    slope = central_difference(
        lambda t: task.loss(student.with_parameters(student.parameters + t * v)), np.zeros(1)
    )
    assert task.gradient(student) @ v == pytest.approx(slope[0], rel=1e-6)


def test_bad_tasks_are_named(rng):
    net, X = examples.network(rng, 2, 3), np.ones((5, 3))
    with pytest.raises(ValueError, match="noise_variance"):
        ff.TeacherStudent(net, ff.Gaussian(1), noise_variance=-1)
    with pytest.raises(ValueError, match=r"X has 5 rows.*y has 4"):
        ff.Dataset(X, np.ones(4))
    with pytest.raises(ValueError, match="no y"):
        ff.Dataset(X).loss(net)
    with pytest.raises(ValueError, match="1 outputs, but y has 2"):
        ff.Dataset(X, np.ones((5, 2))).loss(net)
    with pytest.raises(ValueError, match="shapes do not match"):
        ff.TeacherStudent(net, ff.Gaussian(1)).loss(examples.network(rng, 2, 4))
