"""The names that `rushlight.quantization` shares with PyTorch, where PyTorch has them."""

from rushlight.quantization import DeQuantStub as DeQuantStub
from rushlight.quantization import QuantStub as QuantStub
from rushlight.quantization import quantize_dynamic as quantize_dynamic
