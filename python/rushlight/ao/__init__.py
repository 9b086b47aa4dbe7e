"""PyTorch's place for quantization."""

from rushlight.ao import quantization as quantization
