"""`onnx.export`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.export import Dim
from rushlight.graph._nesting import distinct
from rushlight.graph._tracing import Axes, DynamicAxes, Program, named_axes
from rushlight.onnx._exporting.modes import OperatorExportTypes, TrainingMode, exporting
from rushlight.onnx._exporting.writing import DEFAULT_OPSET, ONNXProgram, Port
from rushlight.serialization._source import File
from rushlight.utils import _pytree

# PyTorch's further options, which may only have these defaults.
_UNOFFERED = {
    "artifacts_dir": ".",
    "autograd_inlining": True,
    "custom_opsets": None,
    "custom_translation_table": None,
    "dump_exported_program": False,
    "export_modules_as_functions": False,
    "fallback": False,
    "profile": False,
    "report": False,
    "verify": False,
}


def _renamed(defaults: list[str], given: Sequence[str] | None, role: str) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) for name in given or ()):
        raise TypeError(f"{role}_names must be a list of strings, but got {given!r}")
    names = list(given or ())
    if len(names) > len(defaults):
        raise ValueError(f"got the {len(names)} {role}_names {names}, but the model has {len(defaults)} {role}s")
    return names + distinct(defaults[len(names) :], names)


def _axes_in(shapes: Any, spec: _pytree.TreeSpec) -> Iterator[dict[int, Any]]:
    """For each leaf of the arguments, what `dynamic_shapes` says of its dimensions."""
    if shapes is None:
        yield from [{}] * spec.num_leaves
    elif not isinstance(shapes, Mapping | tuple | list):
        raise TypeError(f"dynamic_shapes must be nested as the arguments are, but it holds {shapes!r}")
    elif spec.is_leaf():
        yield dict(shapes if isinstance(shapes, Mapping) else enumerate(shapes))
    else:
        if isinstance(shapes, Mapping):
            keys = spec.context if isinstance(spec.context, list) else []
            if unknown := [key for key in shapes if key not in keys]:
                raise ValueError(f"dynamic_shapes names {unknown}, but the arguments there are {keys}")
            shapes = [shapes.get(key) for key in keys]
        if len(shapes) != spec.num_children:
            raise ValueError(f"dynamic_shapes has {len(shapes)} entries where the arguments have {spec.num_children}")
        for part, child in zip(shapes, spec.children_specs, strict=True):
            yield from _axes_in(part, child)


def _named(name: str, example: Tensor, entries: dict[int, Any]) -> Axes:
    dynamic = {
        dim: entry for dim, entry in entries.items() if not isinstance(entry, int | None) and entry is not Dim.STATIC
    }
    labels = {}
    for dim, entry in dynamic.items():
        if isinstance(entry, Dim) and not entry.min <= example.size(dim) <= (entry.max or example.size(dim)):
            raise ValueError(f"{name} has the shape {list(example.shape)}, so dimension {dim} cannot be {entry}")
        labels[dim] = f"{name}_dim_{dim}" if entry in (Dim.AUTO, Dim.DYNAMIC) else getattr(entry, "__name__", entry)
    return labels


def _check_unoffered(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in _UNOFFERED:
            raise TypeError(f"export() got an unexpected keyword argument {name!r}")
        if value != _UNOFFERED[name] and (value or _UNOFFERED[name]):
            raise NotImplementedError(f"export only supports {name}={_UNOFFERED[name]!r}, but got {value!r}")


def _labelled(port: Port, dynamic_axes: DynamicAxes) -> Port:
    name, dtype, sizes = port
    labels = named_axes(name, len(sizes), dynamic_axes.get(name, ()))
    if not isinstance(dynamic_axes.get(name), Mapping):
        # A name that was made up says less than that of the input's axis.
        labels = {dim: label for dim, label in labels.items() if not isinstance(sizes[dim], str)}
    return name, dtype, [labels.get(dim, f"{name}_dim_{dim}" if size == "" else size) for dim, size in enumerate(sizes)]


def export(
    model: Callable[..., Any],
    args: Any = (),
    f: File | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    external_data: bool | None = None,
    do_constant_folding: bool = True,
    training: TrainingMode = TrainingMode.EVAL,
    verbose: bool | None = None,
    operator_export_type: OperatorExportTypes = OperatorExportTypes.ONNX,
    dynamo: bool = True,
    optimize: bool = True,
    **unoffered: Any,
) -> ONNXProgram:
    """Captures a module or function on example arguments, as `graph.capture` does, and writes it to `f` as ONNX.

    `dynamic_axes` maps the name of an input or an output to its dimensions that may have other sizes: a list, or a dict
    that names each. `dynamic_shapes` says the same with such dicts, nested as the arguments are. Without
    `export_params`, the weights are inputs. Without `do_constant_folding` or `optimize`, nothing is computed ahead that
    ONNX can compute. `verbose` prints the captured graph. `dynamo` chooses between PyTorch's two exporters, both of
    which this one stands for. One error lists all the operators that cannot be written.
    """
    _check_unoffered(unoffered)
    if operator_export_type is not OperatorExportTypes.ONNX:
        raise NotImplementedError(f"only ONNX's own operators can be written, but got {operator_export_type!r}")
    if dynamic_axes and dynamic_shapes is not None:
        raise ValueError("pass dynamic_axes or dynamic_shapes, but not both")
    if kwargs is None and type(args) is tuple and args and type(args[-1]) is dict:
        args, kwargs = args[:-1], args[-1]
    program = Program(model, args, kwargs)
    program.input_names = _renamed(program.input_names, input_names, "input")
    nesting = program.form.nesting
    axes = dict(dynamic_axes or {})
    if dynamic_shapes is not None:
        found = [
            entry for place, entry in enumerate(_axes_in(dynamic_shapes, nesting.spec)) if place not in nesting.fixed
        ]
        triples = zip(program.input_names, program.examples, found, strict=True)
        axes = {name: _named(name, example, entries) for name, example, entries in triples}

    with exporting(program.module, training):
        of_inputs = {name: axes[name] for name in program.input_names if name in axes}
        traced = program.trace(of_inputs, _C._keeps_for_onnx(), is_frozen=True)
    if verbose:
        print(traced.graph.text())
    if not traced.outputs.names():
        raise ValueError("the model returns no tensor, so there is nothing to export")
    defaults = [path if path[:1].isalpha() else f"output_{path}".rstrip("_") for path in traced.outputs.names()]
    names = _renamed(distinct(defaults, [*program.input_names, *program.weights]), output_names, "output")
    if unknown := [name for name in axes if name not in names and name not in of_inputs]:
        raise ValueError(
            f"dynamic_axes names {unknown}, but the inputs are {program.input_names} and the outputs {names}"
        )

    opset = DEFAULT_OPSET if opset_version is None else opset_version
    weights = [program.weights[name] for name in traced.graph.weight_names()]
    # A weight that the caller may replace cannot go into constants.
    is_stored = bool(export_params and not keep_initializers_as_inputs)
    inputs, outputs, nodes, initializers = _C._lower_to_onnx(
        traced.graph, weights, opset, names, is_stored, bool(do_constant_folding and optimize)
    )
    if export_params and not is_stored:
        initializers += zip(traced.graph.weight_names(), weights, strict=True)
    inputs, outputs = ([_labelled(port, axes) for port in ports] for ports in (inputs, outputs))
    exported = ONNXProgram(inputs, outputs, nodes, initializers, opset)
    if f is not None:
        exported.save(f, external_data=external_data)
    return exported
