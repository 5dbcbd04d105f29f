"""The tools that sample the matrix: NNGeometry and curvlinops."""

from typing import Any

import numpy as np
import torch
from curvlinops import CGInverseLinearOperator, GGNLinearOperator
from curvlinops.examples import IdentityLinearOperator
from nngeometry.metrics import FIM
from nngeometry.object import PMatDense

from .problems import Array

SAMPLES = 10_000


class _Erf(torch.nn.Module):
    def forward(self, h: torch.Tensor) -> torch.Tensor:
        return torch.erf(h / 2**0.5)


def _model_and_data(J: Array, w: Array, cov: Array) -> tuple[torch.nn.Module, Any]:
    k, n = J.shape
    model = torch.nn.Sequential(torch.nn.Linear(n, k, False), _Erf(), torch.nn.Linear(k, 1, False))
    theta = torch.tensor(np.append(J, w))
    torch.nn.utils.vector_to_parameters(theta, model.double().parameters())
    X = torch.tensor(np.random.default_rng(1).multivariate_normal(np.zeros(n), cov, SAMPLES))
    return model, torch.utils.data.TensorDataset(X, torch.zeros(SAMPLES, 1, dtype=X.dtype))


def nngeometry_job(J: Array, w: Array, cov: Array) -> Any:
    model, data = _model_and_data(J, w, cov)
    loader = torch.utils.data.DataLoader(data, batch_size=1000)
    return lambda: FIM(model, loader, PMatDense, variant="regression").to_torch().numpy()


def curvlinops_operators(J: Array, w: Array, cov: Array) -> Any:
    """The product, and 100 iterations of conjugate gradients with a given damping."""
    model, data = _model_and_data(J, w, cov)
    batches = [data[first : first + 2000] for first in range(0, SAMPLES, 2000)]
    doubled = GGNLinearOperator(
        model, torch.nn.MSELoss(), list(model.parameters()), batches, check_deterministic=False
    )

    def solve(g: Array, damping: float) -> Array:
        shapes = [tuple(p.shape) for p in model.parameters()]
        shift = 2 * damping * IdentityLinearOperator(shapes, doubled.device, doubled.dtype)
        inverse = CGInverseLinearOperator(doubled + shift, max_iter=100, tolerance=1e-8)
        return np.asarray(inverse @ torch.tensor(2 * g))

    return lambda v: np.asarray(doubled @ torch.tensor(v)) / 2, solve
