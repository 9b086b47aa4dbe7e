"""Post-training quantization to 8-bit integers. It reports to the logger "rushlight.quantization"."""

from rushlight.graph import load as load
from rushlight.graph import save as save
from rushlight.quantization._dynamic import DynamicLinear as DynamicLinear
from rushlight.quantization._dynamic import qint8 as qint8
from rushlight.quantization._dynamic import quantize_dynamic as quantize_dynamic
from rushlight.quantization._static import quantize as quantize
from rushlight.quantization._stubs import DeQuantStub as DeQuantStub
from rushlight.quantization._stubs import QuantStub as QuantStub
