"""ONNX Runtime as a back end for `graph.delegate`."""

from __future__ import annotations

import importlib
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rushlight
from rushlight import _C
from rushlight._C import Tensor
from rushlight.graph._delegating import Backend
from rushlight.graph._parts import Part, Step
from rushlight.onnx._exporting.writing import DEFAULT_OPSET, ONNXProgram

_CPU = "CPUExecutionProvider"
_ERRORS_ONLY = 3


def _runtime() -> Any:
    try:
        return importlib.import_module("onnxruntime")
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise ModuleNotFoundError(
            "RuntimeBackend needs ONNX Runtime: pip install 'rushlight[onnxruntime]'", name="onnxruntime"
        ) from None


class RuntimeBackend(Backend):
    """Runs on ONNX Runtime all that `export` can write and the runtime has a kernel for.

    `providers` are the runtime's names for its engines, best first, such as "TensorrtExecutionProvider" or
    "OpenVINOExecutionProvider"; `provider_options` has a dict for each. `session_options` is the runtime's
    `SessionOptions`. By default it has as many threads as Rushlight, which rest between calls.
    """

    def __init__(
        self,
        providers: Sequence[str] = (_CPU,),
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        session_options: Any = None,
        opset_version: int = DEFAULT_OPSET,
    ) -> None:
        if isinstance(providers, str) or not providers:
            raise TypeError(f"providers must be a list of at least one name, but got {providers!r}")
        available = _runtime().get_available_providers()
        if missing := [name for name in providers if name not in available]:
            raise ValueError(f"this build of ONNX Runtime lacks the providers {missing}. It has {available}.")
        if provider_options is not None and len(provider_options) != len(providers):
            raise ValueError(f"expected options for each of {list(providers)}, but got {provider_options}")
        self._providers = list(providers)
        self._provider_options = None if provider_options is None else [dict(each) for each in provider_options]
        self._session_options, self._opset = session_options, opset_version
        self._has_kernels: dict[object, bool] = {}

    def _keeps(self) -> _C._Keeps:
        return _C._keeps_for_onnx()

    def _lower(self, part: Part, stores_weights: bool) -> tuple[Any, ...]:
        names = [f"/output_{place}" for place in range(len(part.outputs))]
        return _C._lower_to_onnx(part._graph, part._weights, self._opset, names, stores_weights, True)

    def supports(self, step: Step) -> bool:
        part = step._part
        # Values cross as NumPy's arrays.
        if any(x.device.type != "cpu" or x.dtype == _C.bfloat16 for x in (*part.inputs, *part.outputs)):
            return False
        try:
            # The exporter warns where the model would not always be the same.
            with warnings.catch_warnings(action="error"):
                inputs, outputs, nodes, initializers = self._lower(part, stores_weights=False)
        except (NotImplementedError, UserWarning):
            return False
        kinds = (*(node[0] for node in nodes), *(dtype for _, dtype, _ in (*inputs, *outputs)))
        if kinds not in self._has_kernels:
            program = ONNXProgram(inputs, outputs, nodes, initializers, self._opset)
            self._has_kernels[kinds] = self._loads(program)
        return self._has_kernels[kinds]

    @staticmethod
    def _loads(program: ONNXProgram) -> bool:
        """On the CPU, to which the runtime leaves whatever its other providers decline."""
        runtime = _runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY + 1
        try:
            runtime.InferenceSession(program.model_proto.SerializeToString(), options, [_CPU], enable_fallback=False)
        except runtime.capi.onnxruntime_pybind11_state.NotImplemented:
            return False
        return True

    def _open(self, source: bytes | str) -> Any:
        runtime, options = _runtime(), self._session_options
        if options is None:
            options = runtime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = rushlight.get_num_threads(), _ERRORS_ONLY
            options.add_session_config_entry("session.force_spinning_stop", "1")
        session = runtime.InferenceSession(
            source, options, self._providers, self._provider_options, enable_fallback=False
        )
        # The runtime only logs that a provider's libraries did not load.
        if missing := [name for name in self._providers if name not in session.get_providers()]:
            raise RuntimeError(f"ONNX Runtime could not start the providers {missing}")
        return session

    def prepare(self, part: Part) -> Callable[..., Sequence[Tensor]]:
        inputs, outputs, nodes, initializers = self._lower(part, stores_weights=True)
        return self._start(ONNXProgram(inputs, outputs, nodes, initializers, self._opset))

    def _start(self, program: ONNXProgram) -> Callable[..., list[Tensor]]:
        if program._fits_one_file():
            session = self._open(program.model_proto.SerializeToString())
        else:
            with tempfile.TemporaryDirectory() as folder:
                program.save(path := os.path.join(folder, "part.onnx"))
                session = self._open(path)
        names = program._input_names

        def run(*tensors: Tensor) -> list[Tensor]:
            if len(tensors) != len(names):
                raise TypeError(f"the model takes the inputs {names}, but got {len(tensors)} tensors")
            arrays = {
                name: tensor.detach().cpu().contiguous().numpy() for name, tensor in zip(names, tensors, strict=True)
            }
            return [rushlight.from_numpy(array) for array in session.run(None, arrays)]

        return run
