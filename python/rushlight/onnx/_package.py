"""The `onnx` package, which is optional: `from rushlight.onnx._package import onnx` says how to get it."""

try:
    import onnx as onnx
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise ModuleNotFoundError(
        "ONNX files are read and written with the onnx package: pip install 'rushlight[onnx]'", name="onnx"
    ) from None
