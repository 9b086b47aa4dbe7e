"""Changes to a model's nodes that keep its meaning."""

from __future__ import annotations

from collections import Counter

from rushlight.onnx._importing.description import Graph, Model
from rushlight.onnx._importing.roles import with_roles


def drop_unused_nodes(graph: Graph, used: set[str]) -> None:
    used.update(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if any(name in used for name in node.outputs if name):
            kept.append(node)
            used.update(node.inputs)
            for body in node.graphs.values():
                drop_unused_nodes(body, used)
    graph.nodes = kept[::-1]


def join_log_sum_exp(model: Model) -> None:
    """Log, ReduceSum and Exp in a row lose all digits where one term dwarfs the others. As one operator they do not."""
    makers = {name: node for node in model.graph.walk() for name in node.outputs}
    for node in model.graph.walk():
        total = makers.get(node.inputs[0]) if node.op == "Log" else None
        terms = makers.get(total.inputs[0]) if total and total.op == "ReduceSum" else None
        if total and terms and terms.op == "Exp":
            node.op, node.attributes, node.inputs = "ReduceLogSumExp", total.attributes, terms.inputs + total.inputs[1:]


def untie(model: Model) -> None:
    """Exporters store equal vectors once, as a new network's biases and running means are. Training must part them."""
    kept = []
    for node in model.graph.nodes:
        source = model.tensors.get(node.inputs[0]) if node.op == "Identity" else None
        if source is None or source.dim() != 1 or node.inputs[0] in (*model.literals, *model.overridable):
            kept.append(node)
        else:
            model.tensors[node.outputs[0]] = source.clone()
    model.graph.nodes = kept

    uses = Counter(name for node in model.graph.walk() for name in node.inputs)
    for node in model.graph.walk():
        for index, (name, role) in enumerate(list(with_roles(node))):
            if role == "s" and name in model.tensors and uses[name] > 1 and name not in model.overridable:
                uses[name] -= 1
                copy = f"{name}_{uses[name]}"
                while copy in model.types:
                    copy += "_"
                model.tensors[copy], model.types[copy] = model.tensors[name].clone(), model.types[name]
                node.inputs[index] = copy
