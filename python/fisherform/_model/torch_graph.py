"""Traces a PyTorch model down to its tensor operations, where hooks and subclasses show too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

# These leave every value as it is. Whether they also leave it in place is checked on the result.
RESHAPES = frozenset(
    [
        "view",
        "_unsafe_view",
        "reshape",
        "_reshape_alias",
        "squeeze",
        "unsqueeze",
        "expand",
        "t",
        "transpose",
        "permute",
        "select",
        "slice",
        "alias",
        "clone",
        "detach",
        "_to_copy",
        "lift_fresh",
        "lift_fresh_copy",
    ]
)


def load_torch() -> Any:
    try:
        return import_module("torch")
    except ImportError:
        raise ImportError("this needs PyTorch: pip install torch") from None


def operation(node: Any) -> str:
    """Such as "relu", in place or not; empty for an input, a stored tensor or the output."""
    if node.op != "call_function":
        return ""
    return str(node.target.__name__).partition(".")[0].removesuffix("_")


def skip_reshapes(node: Any) -> Any:
    while operation(node) in RESHAPES:
        node = node.args[0]
    return node


@contextmanager
def undisturbed(model: Any) -> Iterator[None]:
    """Calls of the model leave its running statistics, and the random stream, as they were."""
    torch = load_torch()
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        saved = [(buffer, buffer.clone()) for buffer in model.buffers()]
        try:
            yield
        finally:
            for buffer, contents in saved:
                if not buffer.equal(contents):
                    buffer.copy_(contents)


def matrices(model: Any) -> list[Any]:
    """The weights that may be the first layer's."""
    loose = (value for layer in model.modules() for value in vars(layer).values())
    tensors = filter(load_torch().is_tensor, [*model.parameters(), *model.buffers(), *loose])
    return [tensor for tensor in tensors if tensor.ndim == 2 and tensor.is_floating_point()]


def _example(model: Any) -> Any:
    """Rows that the model accepts. Layers may be declared in any order, and stored either way."""
    weights, failures = matrices(model), []
    for size in dict.fromkeys(weight.shape[axis] for axis in (1, 0) for weight in weights):
        rows = weights[0].new_ones((5, size))
        try:
            model(rows.clone())
        except Exception as error:
            failures.append(error)
        else:
            return rows
    name = type(model).__name__
    if not failures:
        raise ValueError(f"{name} has no matrix of real weights: it must have two linear layers")
    raise ValueError(f"{name} does not take a matrix of rows: {failures[0]}") from failures[0]


class Trace:
    """`nodes` are those between the input and `result`, in order. Any other is a constant."""

    def __init__(self, model: Any) -> None:
        make_fx = import_module("torch.fx.experimental.proxy_tensor").make_fx
        with undisturbed(model):
            rows = _example(model)
            try:
                self._module = make_fx(lambda x: model(x))(rows)
            except Exception as error:
                raise ValueError(
                    f"{type(model).__name__} cannot be traced, as when its forward branches on "
                    f"the data: {str(error).partition(' - ')[0]}"
                ) from error
        *nodes, output = self._module.graph.nodes
        self.input, self.result = nodes[0], output.args[0]
        if len(output.all_input_nodes) != 1 or self.result is not output.all_input_nodes[0]:
            raise ValueError(f"{type(model).__name__} must return one tensor")
        needed, varying = {self.result}, {self.input}
        for node in reversed(nodes):
            if node in needed:
                needed.update(node.all_input_nodes)
        for node in nodes:
            if node in needed and varying.intersection(node.all_input_nodes):
                varying.add(node)
        self.nodes = [node for node in nodes if node in varying]

    def stored(self, node: Any) -> Any:
        return getattr(self._module, node.target)

    def evaluate(self, node: Any, known: dict[Any, Any]) -> Any:
        """The value of a node in float64, given that of others. Data keep the shape given."""
        torch = load_torch()
        if node not in known:
            if node.op == "get_attr":
                value = self.stored(node).detach().to("cpu", torch.float64, copy=True)
            elif operation(node) == "_to_copy" or (
                operation(node) in RESHAPES and node in self.nodes
            ):
                value = self.evaluate(node.args[0], known)
            else:

                def operand(source: Any) -> Any:  # a copy, for the operations that work in place
                    found = self.evaluate(source, known)
                    return found.clone() if torch.is_tensor(found) else found

                arguments, keywords = torch.fx.node.map_arg((node.args, node.kwargs), operand)
                value = node.target(*arguments, **keywords)
            known[node] = value
        return known[node]
