"""Settings for products on NVIDIA's GPUs."""

import contextlib
from collections.abc import Iterator

from rushlight import _gpu, _settings

__all__ = [
    "enable_cudnn_sdp",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "is_built",
    "matmul",
    "sdp_kernel",
]


class _Products:
    """`allow_tf32` and `fp32_precision` are other spellings of `set_float32_matmul_precision`."""

    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True

    @property
    def allow_tf32(self) -> bool:
        return _settings.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _settings.set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else "none"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("none", "ieee", "tf32"):
            raise RuntimeError(f"fp32_precision must be 'none', 'ieee' or 'tf32', but got {precision!r}")
        self.allow_tf32 = precision == "tf32"

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _gpu.set_switch(f"matmul.{name}", value)


matmul = _Products()


def is_built() -> bool:
    """Whether this build has the CUDA back end, whether or not there is a GPU."""
    return _gpu.backend is not None


def enable_flash_sdp(enabled: bool) -> None:
    """A hint with no effect, as is `nn.attention.sdpa_kernel`."""


enable_cudnn_sdp = enable_math_sdp = enable_mem_efficient_sdp = enable_flash_sdp


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """The older form of `nn.attention.sdpa_kernel`, which has no effect."""
    yield
