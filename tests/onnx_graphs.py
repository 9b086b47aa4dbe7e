"""Builds small ONNX models, and compares what Rushlight makes of them with ONNX Runtime's results."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import rushlight
from rushlight.onnx import backend


def parse(text, opset=18, functions="", **initializers):
    """A model from a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}\n{functions}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in initializers.items())
    return model


def one_node(op, inputs, opset, outputs=1, **attributes):
    """A model of one node, and its inputs by name. None leaves an input or an attribute out."""
    names = ["" if value is None else f"in{index}" for index, value in enumerate(inputs)]
    feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    results = [f"out{index}" for index in range(outputs)]
    while names and not names[-1]:
        names.pop()
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feed.items()],
        [onnx.ValueInfoProto(name=name) for name in results],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), feed


def run_runtime(model, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feed)


def assert_same(ours, theirs, rtol=1e-4, atol=1e-5, note=""):
    if theirs is None:
        assert ours is None, note
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list | tuple) and len(ours) == len(theirs), note
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other, rtol, atol, note)
    else:
        ours = ours.detach().numpy() if isinstance(ours, rushlight.Tensor) else ours
        theirs = numpy_helper.to_array(theirs) if isinstance(theirs, onnx.TensorProto) else np.asarray(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), note
        if theirs.dtype.kind in "iub":
            np.testing.assert_array_equal(ours, theirs, note)
        else:
            np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), rtol, atol, err_msg=note)


def assert_matches_runtime(model, feed, **tolerances):
    assert_same(backend.run_model(model, feed), run_runtime(model, feed), **tolerances)
