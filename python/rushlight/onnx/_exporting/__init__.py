"""Writes models as ONNX files. The operators are lowered in src/onnx/export."""
