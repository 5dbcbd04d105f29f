"""Wrote this folder, with release 0.1.0 and NumPy 1.24. A later release must not rewrite it.

`contents.json` holds what the release itself found in each value, through public attributes.
"""

import json
import pickle
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np

import fisherform as ff
from fisherform import bayes

ATTRIBUTES = {
    "Network": "J w bias output_bias activation parameters",
    "Gaussian": "cov mean",
    "GaussianMixture": "weights components",
    "TeacherStudent": "teacher inputs noise_variance",
    "Dataset": "X y noise_variance inputs",
    "Fisher": "net inputs free shape",
    "SolveInfo": "method iterations",
    "GradientDescent": "learning_rate batch_size",
    "NaturalGradient": "learning_rate batch_size damping line_search",
    "AdaptiveNaturalGradient": "learning_rate batch_size adaptation_rate",
    "Run": "start task optimizer free seed times steps parameters loss stop_reason events",
    "ZeroCrossing": "time unit output",
    "FailedRun": "error stop_reason",
    "Nearest": "units distance",
    "Singularities": "h1 h2 overlap opposite elimination",
    "SingularFisherError": "args",
    "ConvergenceError": "best residual",
    "PrecisionWarning": "args",
    "MixingWarning": "args",
    "Positive": "output_scale input_bound",
    "Jeffreys": "output_bound input_bound",
    "Estimate": "value stderr",
    "KnownCoefficient": "value multiplicity source",
    "LearningCoefficient": "value stderr multiplicity sample_sizes least_distance",
    "Posterior": "data prior stochastic_complexity wbic samples weights hidden_units",
    "Selection": "candidates",
}


def describe(value):
    kind = type(value).__name__
    if kind in ATTRIBUTES:
        names = ATTRIBUTES[kind].split()
        return {"class": kind} | {name: describe(getattr(value, name)) for name in names}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, Fraction):
        return {"class": kind, "numerator": value.numerator, "denominator": value.denominator}
    return [describe(item) for item in value] if isinstance(value, tuple) else value


def raised(function, *arguments):
    try:
        function(*arguments)
    except np.linalg.LinAlgError as error:
        return error
    raise AssertionError("nothing was raised")


assert (ff.__version__, np.__version__[:4]) == ("0.1.0", "1.24")
folder = Path(sys.argv[1])

J, cov, mean = [[1.0, -0.5], [0.3, 1.2]], [[0.8, 0.3], [0.3, 0.6]], [0.4, -0.2]
net = ff.Network(J, [1.0, -0.7])
general = ff.Network(J, [[1.0, -0.7], [0.2, 0.9]], [0.1, -0.3], [0.5, -0.25], "tanh")
student = ff.Network([[0.4, 0.1], [-0.2, 0.5]], [-0.02, 0.03])
gaussian = ff.Gaussian(cov)
mixture = ff.GaussianMixture([0.25, 0.75], [ff.Gaussian(cov, mean), ff.Gaussian([0.5, 1.5])])
task = ff.TeacherStudent(net, gaussian, 0.01)
X = np.array([[0.5, -1.0], [1.5, 0.25], [-0.75, 0.5], [0.1, 2.0]])
data = ff.Dataset(X, [0.3, -0.1, 0.8, -1.0], 0.5, mixture)
fisher = ff.Fisher(net, gaussian)
twins = ff.Fisher(ff.Network([J[0], J[0]], [1.0, 1.0]), gaussian)
singular = raised(twins.solve, np.ones(6))
free = student.mask(J=[True, False])


def train(task, optimizer, free=None):
    return ff.train(student, task, optimizer, 10, free, 2**63 + 1, record=5, progress=False)


runs = {
    "flow": ff.flow(student, task, [0, 1, 2], rtol=1e-11, progress=False),
    "descent": train(task, ff.GradientDescent(0.2)),
    "online": train(task, ff.GradientDescent(0.1, 1), free),
    "natural": train(data, ff.NaturalGradient(0.2, 3, 0.5, False), free),
    "natural_auto": train(task, ff.NaturalGradient()),
    "adaptive": train(task, ff.AdaptiveNaturalGradient(0.05, 2, 0.01)),
}
effort = {"particles": 32, "replicates": 4, "progress": False}
selection = bayes.select_model(data, [1], [bayes.Positive(), bayes.Jeffreys()], **effort)
zero = ff.TeacherStudent(ff.Network([[0.0]], [0.0]), ff.Gaussian(1.0), 1.0)

values = {
    "network": net,
    "network_general": general,
    "gaussian": gaussian,
    "gaussian_scalar": ff.Gaussian(2.0, 0.5),
    "mixture": mixture,
    "teacher_student": task,
    "dataset": data,
    "dataset_unlabelled": ff.Dataset(X),
    "fisher": fisher,
    "fisher_general": ff.Fisher(general, mixture, general.mask(bias=False)),
    "fisher_dataset": ff.Fisher(net, data),
    "solve_info": fisher.solve(np.ones(6), 0.1, method="cg", return_info=True)[1],
    "gradient_descent": ff.GradientDescent(0.1, 4),
    "natural_gradient": ff.NaturalGradient(0.2, 8, 0.5, False),
    "adaptive_natural_gradient": ff.AdaptiveNaturalGradient(0.05, 2, 0.01),
    "zero_crossing": runs["flow"].events[0],
    "failed_run": ff.FailedRun(singular),
    "nearest": ff.singularities(net).overlap,
    "singularities": ff.singularities(general),
    "singular_fisher_error": singular,
    "convergence_error": raised(fisher.solve, np.ones(6), 0.1, 1e-30),
    "precision_warning": ff.PrecisionWarning("rounding"),
    "mixing_warning": bayes.MixingWarning("mixing"),
    "positive": bayes.Positive(2.0, 3.0),
    "jeffreys": bayes.Jeffreys(2.0, 3.0),
    "estimate": bayes.free_energy(zero, 1, [10, 100], **effort),
    "known_coefficient": bayes.known_coefficient(1, 2),
    "learning_coefficient": bayes.learning_coefficient(zero, 1, **effort),
    "posterior": selection.candidates[0],
    "selection": bayes.Selection(selection.candidates[1:]),
} | {f"run_{name}": run for name, run in runs.items()}
assert {type(value).__name__ for value in values.values()} == set(ATTRIBUTES)

definitions = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ff, bayes, ff.lemma, ff.plot)
    for name in module.__all__
    if callable(getattr(module, name))
}
definitions["fisherform.Network.jacobian"] = ff.Network.jacobian
definitions["fisherform.Dataset.loss"] = ff.Dataset.loss

(folder / "pickles").mkdir(exist_ok=True)
for name, value in values.items():
    (folder / "pickles" / f"{name}.pickle").write_bytes(pickle.dumps(value))
(folder / "definitions.pickle").write_bytes(pickle.dumps(definitions))
for name, run in runs.items():
    run.save(folder / f"run_{name}.npz")

plain = {"J": J, "w": net.w.tolist(), "cov": cov}
(folder / "network.json").write_text(json.dumps(plain) + "\n")
np.savez(
    folder / "network.npz",
    **{name: getattr(general, name) for name in ("J", "w", "bias", "output_bias", "activation")},
    mixture_weights=mixture.weights,
    cov=[cov, np.diag([0.5, 1.5])],
    mean=[mean, [0.0, 0.0]],
)

results = {
    "network.json": fisher.dense(),
    "network.npz": ff.Fisher(general, mixture).dense(),
    "predictions": values["posterior"].predict(X),
}
results |= {name: values[name].dense() for name in values if name.startswith("fisher")}
results |= {name: values[name].gradient(student) for name in ("teacher_student", "dataset")}
for name, run in runs.items():
    longer = run.resume(5, progress=False) if run.optimizer else run.resume(times=[3])
    results[f"run_{name}"] = longer.parameters[-1]

for file, entries in [
    ("contents.json", {name: describe(value) for name, value in values.items()}),
    ("results.json", {name: result.tolist() for name, result in results.items()}),
]:
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
    (folder / file).write_text("{\n" + ",\n".join(lines) + "\n}\n")
