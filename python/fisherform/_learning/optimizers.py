"""The settings of each learning rule. Their step loops are in the core."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from .._model.tasks import Task
from .._support.arrays import Array, as_flags, as_integer, as_non_negative, as_positive
from .._support.native import core


@dataclass(frozen=True)
class _Optimizer:
    learning_rate: float
    batch_size: int | None = None

    def __post_init__(self) -> None:
        self._store("learning_rate", as_positive("learning_rate", self.learning_rate))
        if self.batch_size is not None:
            self._store("batch_size", as_integer("batch_size", self.batch_size, least=1))

    def _store(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class GradientDescent(_Optimizer):
    """θ ← θ − learning_rate·g.

    `batch_size=None` takes the exact averaged gradient (the full batch of a Dataset), and 1 is the
    paper's online SGD. Batches are fresh examples from a teacher, or rows drawn with replacement.
    """

    def _trainer(self, learner: Any, schedule: Any, task: Task, n: int, state: Array) -> Any:
        return core.Trainer.gradient_descent(learner, schedule)


@dataclass(frozen=True)
class NaturalGradient(_Optimizer):
    """θ ← θ − learning_rate·(F + damping·I)⁻¹·g, with the exact F.

    `damping="auto"` tries no damping and 0.01 × loss, and takes the step with the lower loss. A
    number fixes it, and 0 is the paper's eq. 59. `line_search` halves a step until the loss falls.
    """

    learning_rate: float = 0.1
    damping: float | Literal["auto"] = "auto"
    line_search: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.damping, str):
            self._store("damping", as_non_negative("damping", self.damping))
        elif self.damping != "auto":
            raise ValueError(f"damping must be 'auto' or a number, not {self.damping!r}")
        self._store("line_search", bool(as_flags("line_search", self.line_search, 0)))

    def _trainer(self, learner: Any, schedule: Any, task: Task, n: int, state: Array) -> Any:
        damping = None if self.damping == "auto" else self.damping
        inputs = task._distribution._compiled(n)
        return core.Trainer.natural_gradient(learner, schedule, inputs, damping, self.line_search)


@dataclass(frozen=True)
class AdaptiveNaturalGradient(_Optimizer):
    """Natural gradient with the running inverse of Amari, Park and Fukumizu (2000).

    The estimate of F starts from the identity, and each example replaces the share
    `adaptation_rate` of it: by default 1/(100 + 10·P), for P free parameters.
    """

    batch_size: int = 1
    adaptation_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        as_integer("batch_size", self.batch_size, least=1)
        if self.adaptation_rate is not None:
            self._store("adaptation_rate", as_positive("adaptation_rate", self.adaptation_rate))
            if not 1e-15 < self.adaptation_rate < 1:
                raise ValueError(
                    f"adaptation_rate must be between 1e-15 and 1, not {self.adaptation_rate}"
                )

    def _trainer(self, learner: Any, schedule: Any, task: Task, n: int, state: Array) -> Any:
        return core.Trainer.adaptive(learner, schedule, self.adaptation_rate, state)


Optimizer = GradientDescent | NaturalGradient | AdaptiveNaturalGradient
OPTIMIZERS = (GradientDescent, NaturalGradient, AdaptiveNaturalGradient)
