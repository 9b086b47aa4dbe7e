"""The one list of PyTorch's names that exist here only so that libraries can be imported.

docs/running.md shows it to users. A name leaves the list when the real thing arrives; a test sees to that.
"""

from __future__ import annotations

import types
import typing

from rushlight import _C
from rushlight._placeholders import kinds

# Symbolics name these, which are ONNX's own numbers.
_ONNX_TYPES = types.SimpleNamespace(FLOAT=1, INT64=7)

# Libraries write plans with these as they are imported. Only a DTensor would read one.
_PLACEMENTS: dict[str, object] = {name: kinds.description(name) for name in ("Partial", "Replicate", "Shard")}

# Ignoring these changes no result: they speak to a compiler or an exporter, or ask whether something absent is there.
HINTS: dict[str, dict[str, object]] = {
    "_C": {"_get_tracing_state": kinds.nothing, "_log_api_usage_once": kinds.nothing},
    "_custom_ops": {},
    "_dynamo": {
        "allow_in_graph": kinds.unchanged,
        "assume_constant_result": kinds.unchanged,
        "disable": kinds.decorator,
        "graph_break": kinds.nothing,
        "is_compiling": kinds.false,
        "mark_dynamic": kinds.nothing,
        "mark_static": kinds.nothing,
        "mark_static_address": kinds.nothing,
        "maybe_mark_dynamic": kinds.nothing,
        "reset": kinds.nothing,
    },
    "_dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": kinds.no_context},
    "_dynamo.config": {},
    "_dynamo.utils": {"is_compile_supported": kinds.false},
    "distributed.tensor": _PLACEMENTS,
    "distributed.tensor.placement_types": _PLACEMENTS | {"_StridedShard": kinds.description("_StridedShard")},
    "fx": {"wrap": kinds.unchanged},
    "fx.graph_module": {"_USER_PRESERVED_ATTRIBUTES_KEY": "_user_preserved_attributes"},
    "fx.node": {"Target": kinds.Annotation},
    "jit": {
        "Final": typing.Final,
        "_overload_method": kinds.unchanged,
        "_script_if_tracing": kinds.unchanged,
        "annotate": kinds.annotate,
        "export": kinds.unchanged,
        "ignore": kinds.decorator,
        "interface": kinds.unchanged,
        "is_scripting": kinds.false,
        "is_tracing": _C._is_tracing,
        "script": kinds.script,
        "script_if_tracing": kinds.unchanged,
        "unused": kinds.unchanged,
    },
    "jit.annotations": {"BroadcastingList2": kinds.Annotation, "List": list},
    "library": {
        "Library": kinds.Library,
        "custom_op": kinds.custom_op,
        "register_autograd": kinds.registration,
        "register_fake": kinds.registration,
    },
    "nn.attention.flex_attention": {"_DEFAULT_SPARSE_BLOCK_SIZE": 128},
    "onnx": {
        "TensorProtoDataType": _ONNX_TYPES,
        "register_custom_op_symbolic": kinds.nothing,
    },
    "onnx.symbolic_helper": {"parse_args": kinds.decorator},
    "xpu": {"device_count": lambda: 0, "is_available": kinds.false},
}

# These raise NotImplementedError when they are called. A capital letter marks a class.
REFUSED = {
    "": "Event Stream vmap",
    "distributed": "DeviceMesh init_device_mesh",
    "distributed._composable.fsdp": "fully_shard",
    "distributed._functional_collectives": "all_to_all_single_autograd wait_tensor",
    "distributed.device_mesh": "DeviceMesh init_device_mesh",
    "distributed.fsdp": "CPUOffloadPolicy FSDPModule FullyShardedDataParallel MixedPrecisionPolicy fully_shard",
    "distributed.tensor": "DTensor distribute_tensor",
    "distributed.tensor._utils": "compute_local_shape_and_global_offset",
    "fx": "Graph GraphModule Node Proxy Tracer symbolic_trace",
    "fx.graph_module": "GraphModule _CodeOnlyModule _copy_attr",
    "fx.node": "Node",
    "fx.proxy": "Proxy",
    "jit": "ScriptModule load save trace",
    "nn.attention.flex_attention": "AuxRequest BlockMask create_block_mask flex_attention",
    "onnx.symbolic_opset11": "select squeeze unsqueeze",
}

# The least and the greatest value, `eps` and the smallest normal number, as PyTorch reports them.
DTYPES = {
    "float4_e2m1fn_x2": None,
    "float8_e4m3fn": (-448.0, 448.0, 2.0**-3, 2.0**-6),
    "float8_e4m3fnuz": (-240.0, 240.0, 2.0**-3, 2.0**-7),
    "float8_e5m2": (-57344.0, 57344.0, 2.0**-2, 2.0**-14),
    "float8_e5m2fnuz": (-57344.0, 57344.0, 2.0**-3, 2.0**-15),
    "float8_e8m0fnu": (2.0**-127, 2.0**127, 1.0, 2.0**-127),
}


def _by_module() -> dict[str, dict[str, object]]:
    modules: dict[str, dict[str, object]] = {"rushlight": {}}

    def contents(path: str) -> dict[str, object]:
        if not path:
            return modules["rushlight"]
        contents(path.rpartition(".")[0])
        return modules.setdefault(f"rushlight.{path}", {})

    for path, hints in HINTS.items():
        contents(path).update(hints)
    for path, names in REFUSED.items():
        package = contents(path.rpartition(".")[0]) if "." in path else {}
        for name in names.split():
            make = kinds.refusing_class if name.lstrip("_")[0].isupper() else kinds.refusing_function
            # `fx.Proxy` and `fx.proxy.Proxy` are one class.
            contents(path)[name] = package.get(name) or make(f"{path}.{name}".lstrip("."))
    contents("").update({name: kinds.UnsupportedDType(name, limits) for name, limits in DTYPES.items()})
    return modules


BY_MODULE = _by_module()
