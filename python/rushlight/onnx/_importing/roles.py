"""Finds what a model's tensors and nodes are for: which tensors are weights, and which nodes compute shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from rushlight import _C
from rushlight._C import Tensor
from rushlight.onnx._importing.description import SMALL, Model, Node


def with_roles(node: Node) -> Iterator[tuple[str, str]]:
    """Each input that is given, and its letter. src/onnx/operators.h explains those."""
    roles = (_C._onnx_roles(node.op) or "").ljust(len(node.inputs), "-")
    return ((name, role) for name, role in zip(node.inputs, roles, strict=False) if name)


def mark_training_nodes(model: Model) -> bool:
    """Whether the model was exported for training. If so, the nodes that it left out of that stay as they are."""

    def is_written_to_train(node: Node) -> bool:
        if node.op == "Dropout":
            return (
                len(node.inputs) > 2 and node.inputs[2] in model.tensors and bool(model.tensors[node.inputs[2]].any())
            )
        return bool(node.attributes["training_mode"][0]) if node.version >= 14 else any(node.outputs[1:])

    nodes = [node for node in model.graph.walk() if node.op in ("BatchNormalization", "Dropout")]
    is_for_training = any(map(is_written_to_train, nodes))
    for node in nodes:
        # Statistics that the model computes or is given could not follow the training, so that node stays frozen.
        can_train = node.op == "Dropout" or all(name in model.tensors for name in node.inputs[3:])
        node.trains = is_written_to_train(node) if is_for_training else can_train
    return is_for_training


def mark_host_nodes(model: Model) -> None:
    """Marks the nodes that work out, from shapes and small constants alone, what some rule reads on the host."""
    nodes = list(model.graph.walk())
    loops = [node.graphs["body"] for node in nodes if node.op == "Loop"]
    at_hand = {name for name, tensor in model.tensors.items() if tensor.numel() <= SMALL}
    at_hand.update(name for body in loops for name in body.inputs[:2])
    for node in nodes:
        is_shaped_as_input = node.op in ("EyeLike", "RandomUniformLike", "RandomNormalLike")
        if (
            not node.graphs
            and not is_shaped_as_input
            and all(n in at_hand for n, role in with_roles(node) if role != "m")
        ):
            at_hand.update(node.outputs)
    at_hand.discard("")

    wanted = {body.outputs[0] for body in loops}
    for node in reversed(nodes):
        node.is_on_host = any(name in wanted and name in at_hand for name in node.outputs)
        wanted.update(name for name, role in with_roles(node) if role == "h" or (node.is_on_host and role != "m"))
    model.on_host = wanted & at_hand


def _reach_outputs_as_data(model: Model) -> set[str]:
    nodes = list(model.graph.walk())
    reaching = {
        *model.graph.outputs,
        *(name for node in nodes for body in node.graphs.values() for name in body.outputs),
    }
    for node in reversed(nodes):
        if not reaching.isdisjoint(node.outputs):
            reaching.update(name for name, role in with_roles(node) if role in "-w")
    return reaching


def take_state(model: Model) -> tuple[dict[str, Tensor], set[str]]:
    """Takes the parameters and buffers out of the model, which keeps its constants. Also names the parameters."""
    roles = defaultdict(set)
    for node in model.graph.walk():
        for name, role in with_roles(node):
            roles[name].add(role)
    data = _reach_outputs_as_data(model)
    state, parameters = {}, set()
    for name, tensor in model.tensors.items():
        is_real = tensor.is_floating_point() and not _C._onnx_is_narrow(model.types[name].element)
        if name in model.on_host or model.literals.get(name):
            continue
        if name in model.literals and not (is_real and roles[name] & {"w", "s"}):
            continue
        if not roles[name] & {"s", "q"}:
            # An infinity marks a mask, which weight decay would turn into NaN.
            if is_real and name in data and (tensor.dim() > 0 or "w" in roles[name]) and tensor.isfinite().all():
                parameters.add(name)
            elif tensor.numel() <= SMALL and (name not in data or tensor.dim() == 0 or tensor.dtype is _C.int64):
                continue
        state[name] = tensor
    model.tensors = {name: tensor for name, tensor in model.tensors.items() if name not in state}
    return state, parameters
