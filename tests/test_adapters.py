import numpy as np
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPRegressor

import fisherform as ff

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


def test_tensors_are_ordinary_input(torch):
    J, w = [[1.0, 2.0], [0.5, -1.0]], [1.0, -2.0]
    tensors = torch.tensor(J, requires_grad=True), torch.tensor(w).bfloat16(), torch.eye(2)
    assert np.array_equal(ff.fim(*tensors), ff.fim(J, w, 1))


def test_unsupported_torch_models_are_refused_by_name(torch):
    class Doubled(torch.nn.Sequential):
        def forward(self, x):
            return 2 * super().forward(x)

    first, second = torch.nn.Linear(2, 3), torch.nn.Linear(3, 1)
    with pytest.raises(ValueError, match="unsupported layer ReLU"):
        ff.Network.from_torch(torch.nn.Sequential(first, torch.nn.ReLU(), second))
    with pytest.raises(ValueError, match="forward method of Doubled"):
        ff.Network.from_torch(Doubled(first, torch.nn.Tanh(), second))


@pytest.mark.parametrize("shape", [(50,), (50, 2)])
def test_sklearn_network_predicts_the_same(rng, shape):
    X = rng.normal(size=(50, 3))
    model = MLPRegressor(hidden_layer_sizes=4, activation="tanh", max_iter=5, random_state=0)
    model.fit(X, rng.normal(size=shape))
    assert_close(ff.Network.from_sklearn(model)(X), model.predict(X), 1e-14)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"activation": "relu"}, "'relu'"), ({"hidden_layer_sizes": (2, 2)}, "2 hidden layers")],
)
def test_unsupported_sklearn_models_are_refused_by_name(settings, message):
    model = MLPRegressor(**{"activation": "tanh", "max_iter": 1} | settings).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match=message):
        ff.Network.from_sklearn(model)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_sklearn_mixture_matches_its_own_samples(rng, kind):
    X = rng.exponential(size=(500, 2)) @ [[1, 0.5], [0, 1]]
    model, net = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X), network(rng, 3, 2)
    sampled = ff.Fisher(net, ff.Dataset(model.sample(400_000)[0])).dense()
    assert_close(ff.Fisher(net, ff.GaussianMixture.from_sklearn(model)).dense(), sampled, 0.01)
