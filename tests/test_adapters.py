import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPRegressor

import fisherform as ff
from fisherform._model import adapters

from examples import network
from oracles import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(("outputs", "bias"), [(1, True), (3, True), (2, False)])
def test_order_and_scale_agree_with_torch_jacobians(torch, rng, outputs, bias):
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 5, bias), torch.nn.Tanh(), torch.nn.Linear(5, outputs, bias)
    model, X = torch.nn.Sequential(*layers).double(), torch.tensor(rng.normal(size=(20, 4)))
    flatten, parameters = torch.nn.utils.parameters_to_vector, list(model.parameters())
    rows = [
        flatten(torch.autograd.grad(y, parameters, retain_graph=True)) for y in model(X).ravel()
    ]
    jacobian = torch.stack(rows).numpy()
    net = ff.Network.from_torch(model)
    assert np.array_equal(net.parameters, flatten(parameters).detach())
    assert_close(net.jacobian(X).reshape(jacobian.shape), jacobian, 1e-14)
    assert_close(ff.Fisher(net, ff.Dataset(X)).dense(), jacobian.T @ jacobian / len(X), 1e-14)


TORCH_LAYERS = [
    ("ReLU", {"inplace": True}, "relu"),
    ("LeakyReLU", {"negative_slope": 0.01}, "leaky_relu"),
    ("LeakyReLU", {"negative_slope": 0.2, "inplace": True}, "LeakyReLU(0.2)"),
    ("PReLU", {"init": 0.5}, "LeakyReLU(0.5)"),
    ("GELU", {"approximate": "none"}, "gelu"),
    ("GELU", {"approximate": "tanh"}, "Custom(_tanh_gelu)"),
    ("Sigmoid", {}, "sigmoid"),
    ("Softplus", {"beta": 1, "threshold": 20}, "softplus"),
    ("Softplus", {"beta": 2.5, "threshold": 40}, "Custom(_scaled_softplus)"),
    ("SiLU", {"inplace": True}, "silu"),
    ("Identity", {}, "identity"),
]


@pytest.mark.parametrize(("kind", "settings", "expected"), TORCH_LAYERS)
def test_torch_activations_keep_their_settings(torch, rng, kind, settings, expected):
    if expected.isidentifier() and expected not in ff.activations.names():
        pytest.skip(f"the core has no {expected}")
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 5), getattr(torch.nn, kind)(**settings), torch.nn.Linear(5, 1)
    model, X = torch.nn.Sequential(*layers), torch.tensor(3 * rng.normal(size=(20, 4)))
    net = pickle.loads(pickle.dumps(ff.Network.from_torch(model)))
    assert str(net.activation) == expected
    outputs = model.double()(X).ravel()
    assert_close(net(X), outputs.detach().numpy(), 1e-14)
    (slopes,) = torch.autograd.grad(outputs.sum(), layers[0].weight)
    assert_close(net.jacobian(X).sum(axis=0)[:20], slopes.numpy().ravel(), 1e-11)


@pytest.mark.parametrize(("kind", "settings", "expected"), TORCH_LAYERS[:-1])
def test_the_settings_are_read_without_torch(kind, settings, expected):
    layer = SimpleNamespace(**settings, weight=settings.get("init"))
    assert str(adapters._TORCH[kind](layer)) == expected


def test_tensors_are_ordinary_input(torch):
    J, w = [[1.0, 2.0], [0.5, -1.0]], [1.0, -2.0]
    tensors = torch.tensor(J, requires_grad=True), torch.tensor(w).bfloat16(), torch.eye(2)
    assert np.array_equal(ff.fim(*tensors), ff.fim(J, w, 1))


def test_unsupported_torch_models_are_refused_by_name(torch):
    class Doubled(torch.nn.Sequential):
        def forward(self, x):
            return 2 * super().forward(x)

    class Functional(torch.nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x).relu())

    first, second = torch.nn.Linear(2, 3), torch.nn.Linear(3, 1)
    slopes = torch.nn.PReLU(3)
    slopes.weight.data[0] = 0.5
    for layer, message in [
        (torch.nn.ELU(), "unsupported layer ELU"),
        (torch.nn.Softplus(threshold=5), "Softplus with threshold=5"),
        (slopes, "PReLU with a slope for each unit"),
    ]:
        with pytest.raises(ValueError, match=message):
            ff.Network.from_torch(torch.nn.Sequential(first, layer, second))
    first.bias.data.fill_(30)  # on ordinary inputs these units are linear
    with pytest.raises(ValueError, match="forward method of Functional is not just Linear, Linear"):
        ff.Network.from_torch(Functional(first, second))
    with pytest.raises(ValueError, match="forward method of Doubled"):
        ff.Network.from_torch(Doubled(first, torch.nn.Tanh(), second))


@pytest.mark.parametrize("shape", [(50,), (50, 2)])
@pytest.mark.parametrize("activation", ["relu", "logistic", "identity", "tanh"])
def test_sklearn_network_predicts_the_same(rng, shape, activation):
    X = rng.normal(size=(50, 3))
    model = MLPRegressor(hidden_layer_sizes=4, activation=activation, max_iter=5, random_state=0)
    model.fit(X, rng.normal(size=shape))
    assert_close(ff.Network.from_sklearn(model)(X), model.predict(X), 1e-14)


def test_a_deeper_sklearn_model_is_refused():
    model = MLPRegressor(hidden_layer_sizes=(2, 2), max_iter=1).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="2 hidden layers"):
        ff.Network.from_sklearn(model)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_sklearn_mixture_matches_its_own_samples(rng, kind):
    X = rng.exponential(size=(500, 2)) @ [[1, 0.5], [0, 1]]
    model, net = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X), network(rng, 3, 2)
    sampled = ff.Fisher(net, ff.Dataset(model.sample(400_000)[0])).dense()
    assert_close(ff.Fisher(net, ff.GaussianMixture.from_sklearn(model)).dense(), sampled, 0.01)
