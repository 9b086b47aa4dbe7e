"""Exports a model, checks the file, and runs it in ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime

import rushlight
from rushlight.utils._pytree import tree_leaves


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, rushlight.Tensor)]


def open_session(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class Exported:
    def __init__(self, model, args, **options):
        file = io.BytesIO()
        rushlight.onnx.export(model, args, file, **options)
        self.model, self.proto = model, onnx.load_from_string(file.getvalue())
        onnx.checker.check_model(self.proto, full_check=True)
        self.session = open_session(file.getvalue())
        self.operators = [node.op_type for node in self.proto.graph.node]

    def __call__(self, *args, **kwargs):
        pairs = zip(self.session.get_inputs(), tensors_in((args, kwargs)), strict=True)
        return self.session.run(None, {port.name: np.array(x.detach().numpy(), order="C") for port, x in pairs})

    def check(self, *args, tolerance=1e-4, **kwargs):
        """Errors are relative to the largest finite value of each result."""
        results = self(*args, **kwargs)
        with rushlight.no_grad():
            expected = [x.detach().numpy() for x in tensors_in(self.model(*args, **kwargs))]
        for got, want in zip(results, expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
                np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest + 1e-6)
            else:
                np.testing.assert_array_equal(got, want)
