"""The exact Fisher information matrix of one-hidden-layer networks under Gaussian input."""

from . import bayes, lemma, plot
from ._errors import ConvergenceError, PrecisionWarning, SingularFisherError
from ._fisher import Fisher, SolveInfo, fim
from ._inputs import Gaussian, GaussianMixture
from ._locations import get_cmake_dir, get_include
from ._native import __version__, get_config, get_num_threads, set_num_threads, show_config
from ._network import Network
from ._optimizers import AdaptiveNaturalGradient, GradientDescent, NaturalGradient
from ._run import Run, ZeroCrossing, flow, train
from ._singularities import Nearest, Singularities, singularities
from ._sweep import FailedRun, sweep
from ._tasks import Dataset, TeacherStudent

__all__ = [
    "AdaptiveNaturalGradient",
    "ConvergenceError",
    "Dataset",
    "FailedRun",
    "Fisher",
    "Gaussian",
    "GaussianMixture",
    "GradientDescent",
    "NaturalGradient",
    "Nearest",
    "Network",
    "PrecisionWarning",
    "Run",
    "SingularFisherError",
    "Singularities",
    "SolveInfo",
    "TeacherStudent",
    "ZeroCrossing",
    "__version__",
    "bayes",
    "fim",
    "flow",
    "get_cmake_dir",
    "get_config",
    "get_include",
    "get_num_threads",
    "lemma",
    "plot",
    "set_num_threads",
    "show_config",
    "singularities",
    "sweep",
    "train",
]
