"""Every activation under Gaussian input, against reference values and quadrature."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fisherform as ff

import examples
from examples import ACTIVATIONS, CLOSED_FORMS
from oracles import BUILT_IN, assert_close, formulas
from quadrature import exact_fisher, exact_loss, spread

REFERENCE = json.loads((Path(__file__).parent / "data/activations.json").read_bytes())["cases"]
COV, MEAN = np.array([[1.3, 0.4], [0.4, 0.8]]), np.array([0.3, -0.5])
every_activation = pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
every_closed_form = pytest.mark.parametrize("activation", CLOSED_FORMS, ids=str)


def tolerance(inputs, *nets):
    """The promise of docs/activations.md."""
    return max(max(formulas(net.activation).tolerance, 1e-14 * spread(net, inputs)) for net in nets)


def check_fisher(net, inputs, free=None):
    """The dense matrix, products and the diagonal."""
    whole, fisher = exact_fisher(net, inputs), ff.Fisher(net, inputs, free)
    expected = whole if free is None else whole[np.ix_(free, free)]
    allowed, F = tolerance(inputs, net) * np.abs(whole).max(), fisher.dense()
    assert np.array_equal(F, F.T)
    assert np.abs(F - expected).max() <= allowed
    assert np.abs(fisher @ np.eye(len(F)) - expected).max() <= allowed
    assert np.abs(fisher.diagonal() - expected.diagonal()).max() <= allowed


def check_task(net, teacher, inputs):
    task, allowed = ff.TeacherStudent(teacher, inputs), tolerance(inputs, net, teacher)
    loss, gradient, hessian = exact_loss(net, teacher, inputs)
    assert_close(task.loss(net), loss, allowed)
    assert_close(task.gradient(net), gradient, allowed)
    assert_close(task.hessian(net), hessian, allowed)


def test_every_name_has_an_oracle():
    assert set(BUILT_IN) == set(ff.activations.names())


@pytest.mark.parametrize(
    "case", REFERENCE, ids=lambda case: f"{case['activation']}, {case['name']}"
)
def test_reference_values(case):
    net, teacher = (
        ff.Network(**case[role], activation=case["activation"]) for role in ("student", "teacher")
    )
    inputs, allowed = ff.Gaussian(case["cov"], case["mean"]), formulas(net.activation).tolerance
    task = ff.TeacherStudent(teacher, inputs)
    assert_close(ff.Fisher(net, inputs).dense(), np.array(case["fisher"]), allowed)
    assert_close(task.loss(net), case["loss"], allowed)
    assert_close(task.gradient(net), np.array(case["gradient"]), allowed)
    assert_close(exact_fisher(net, inputs), np.array(case["fisher"]), 2e-13)


def mild(net):
    """With ‖J_i‖ ≤ 1, where a custom activation's tolerance holds."""
    J = net.J / np.maximum(1, np.linalg.norm(net.J, axis=1, keepdims=True))
    return ff.Network(J, net.w, net.bias, net.output_bias, net.activation)


@every_activation
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("full", (None, False, False)),
        ("scalar", (None, False, True)),
        ("mean", (None, False, False)),
        ("diagonal", (2, True, False)),
        ("mixture", (3, True, True)),
    ],
)
def test_means_mixtures_biases_masks_and_outputs(rng, activation, kind, shape):
    net, teacher = (mild(examples.network(rng, k, 2, *shape, activation)) for k in (3, 2))
    inputs = examples.inputs(rng, 2, kind)
    check_fisher(net, inputs)
    check_fisher(net, inputs, rng.random(net.parameters.size) < 0.6)
    check_task(net, teacher, inputs)


@every_activation
def test_a_teacher_with_any_other_activation(rng, activation):
    for at, other in enumerate(ACTIVATIONS):
        shifted = bool(at % 2)
        net, teacher = (
            mild(examples.network(rng, 2, 2, None, shifted, shifted, each))
            for each in (activation, other)
        )
        check_task(net, teacher, ff.Gaussian(COV / 2, MEAN if shifted else None))


def turned(angle):
    return 0.5 * np.array([np.cos(0.4 + angle), np.sin(0.4 + angle)])


@every_activation
@pytest.mark.parametrize(
    "bias",
    [None, [0.2, 0.3, -0.1], [0.2, 0.3 + 1e-7, -0.1 + 1e-4], [0.2, -0.9, 0.7]],
    ids=["centred", "equal kinks", "close kinks", "distant kinks"],
)
def test_parallel_and_opposite_units(activation, bias):
    inputs = ff.Gaussian(COV, None if bias is None else MEAN)
    for angle in [0.3, 0.04, 0.02, 1e-3, 1e-5, 1e-8, 1e-11, 1e-14, 0]:
        J = [turned(0), 1.5 * turned(angle), -0.5 * turned(-angle)]
        net = ff.Network(J, [1, -0.7, 0.5], bias, None, activation)
        check_fisher(net, inputs)
        teacher = ff.Network([turned(2 * angle)], [2], bias and bias[:1], None, activation)
        check_task(net, teacher, inputs)


@every_activation
@pytest.mark.parametrize(
    ("row", "bias", "w"),
    [
        pytest.param([0, 0], None, 1, id="zero"),
        pytest.param([0, 0], [0, 0.3], 1, id="zero at the kink"),
        pytest.param([0, 0], [0.7, 0.3], 1, id="constant"),
        pytest.param([0, 0], [-0.7, 0.3], 1, id="constant and off"),
        pytest.param([1e-9, 2e-9], [0.7, 0.3], 1, id="almost constant"),
        pytest.param([0.5, 0.2], [-6, 0.3], 1, id="hardly ever on"),
        pytest.param([0.5, 0.2], [-60, 0.3], 1, id="never on"),
        pytest.param([0.5, 0.2], [0.1, 0.3], 0, id="unheard"),
    ],
)
def test_dead_units(activation, row, bias, w):
    net = ff.Network([row, [0.3, -0.6]], [w, -0.7], bias, None, activation)
    inputs = ff.Gaussian(COV, None if bias is None else MEAN)
    check_fisher(net, inputs)
    check_task(net, ff.Network([[0.4, 0.4]], [1], activation=activation), inputs)


@every_activation
@pytest.mark.parametrize("rank", [0, 1, 2])
@pytest.mark.parametrize("shifted", [False, True])
def test_a_singular_covariance(rng, activation, rank, shifted):
    axes = np.linalg.qr(rng.normal(size=(5, 5)))[0]
    root = axes[:, :rank] * [0.9, 0.5][:rank]
    J = rng.normal(size=(3, 5)) / 3
    J[2] = 0.7 * J[0] + axes[:, -1]  # parallel, but for a null direction
    net = ff.Network(J, [1, -0.7, 0.5], [0.2, -0.3, 0.4] if shifted else None, 0.1, activation)
    inputs = ff.Gaussian(root @ root.T, rng.normal(size=5) if shifted else None)
    check_fisher(net, inputs)
    check_task(net, mild(examples.network(rng, 2, 5, activation=activation)), inputs)


@every_closed_form
@pytest.mark.parametrize("sigma", [1e2, 1e5, 1e8])
@pytest.mark.parametrize("shifted", [False, True])
def test_steep_units(activation, sigma, shifted):
    J = sigma * np.array([turned(0), turned(3 / sigma), -turned(1)])
    bias = sigma * np.array([0.2, 0.2, -0.3]) if shifted else None
    net = ff.Network(J, [1, -0.7, 0.5], bias, None, activation)
    inputs = ff.Gaussian(COV, MEAN if shifted else None)
    check_fisher(net, inputs)
    if sigma == 1e8:
        check_task(net, ff.Network([sigma * turned(0.5)], [1], activation=activation), inputs)


@every_closed_form
@pytest.mark.parametrize("s", [1e3, 1e4, 1e6])
def test_raw_inputs(activation, s):
    J, bias = [[0.3, 0.2], [-0.1, 0.4], [0.25, -0.35]], [0.1, -0.2, 0.3]
    net = ff.Network(J, [1, -0.7, 0.5], bias, None, activation)
    inputs = ff.Gaussian([1, s * s], [0, 2 * s])
    check_fisher(net, inputs)
    check_task(net, ff.Network([[0.2, 0.3]], [0.8], [0.4], None, activation), inputs)


@settings(max_examples=150)
@given(
    st.sampled_from(CLOSED_FORMS),
    st.lists(st.integers(-6, 6), min_size=1, max_size=2),
    st.booleans(),
    st.booleans(),
    examples.generators,
)
def test_any_activation_at_any_input_scale(activation, exponents, shifted, adapted, rng):
    """`adapted` weights undo the scales, as trained ones do."""
    scales, n = 10.0 ** np.array(exponents), len(exponents)
    net = examples.network(rng, 2, n, None, shifted, False, activation)
    net = ff.Network(net.J / (scales if adapted else 1), net.w, net.bias, None, activation)
    cov = examples.covariance(rng, n) * np.outer(scales, scales)
    check_fisher(net, ff.Gaussian(cov, scales * rng.normal(size=n) if shifted else None))


def test_the_spurious_minimum_of_safran_and_shamir():
    J = np.full((6, 6), -0.05) + 1.04 * np.eye(6)
    J[:, 5], J[5] = 0.31, [0.22] * 5 + [-0.6]
    start, teacher = (ff.Network(each, np.ones(6), activation="relu") for each in (J, np.eye(6)))
    task, free = ff.TeacherStudent(teacher, ff.Gaussian(1)), start.mask(w=False)
    end = ff.flow(start, task, [5000], free).final
    assert task.loss(end) == pytest.approx(0.02508058, abs=5e-9)
    assert np.abs(task.gradient(end)[free]).max() < 1e-10
    least = np.linalg.eigvalsh(task.hessian(end)[np.ix_(free, free)])[0]
    assert least == pytest.approx(0.00470035, abs=5e-9)
