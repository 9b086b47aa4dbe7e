"""Operators by namespace: those of a library that `load_library` has loaded, as `ops.namespace.name`.

`ops.torchvision` gives torchvision's Python code the operators of `rushlight.vision.ops`.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._C import Tensor

__all__ = ["load_library", "torchvision"]


def load_library(path: str | os.PathLike[str]) -> None:
    """Loads a shared library of operators that was written with Rushlight's C++ API.

    Any other file raises OSError, and none of its code runs. The exception is torchvision's own, which is left unopened
    because `ops.torchvision` stands in for it. If that raised too, torchvision would refuse to call its operators.
    """
    folder, name = os.path.split(os.fspath(path))
    if os.path.basename(folder) == "torchvision" and name.startswith("_C."):
        return
    try:
        _C._load_operator_library(os.fspath(path))
    except OSError as error:
        error.strerror = f"{error.strerror} (extensions that are linked against PyTorch cannot be loaded anyway)"
        raise
    except RuntimeError as error:
        raise OSError(str(error)) from None


class _Namespace:
    """A library that is loaded later may add to it."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        operators = {} if name.startswith("_") else _C._operators_in(self.__name__)
        if name not in operators:
            raise AttributeError(f"no library has defined an operator {name!r} in this namespace")
        setattr(self, name, operators[name])
        return operators[name]

    def __dir__(self) -> list[str]:
        return list(_C._operators_in(self.__name__))


def __getattr__(name: str) -> Any:
    if not _C._operators_in(name):
        raise AttributeError(f"module 'rushlight.ops' has no attribute {name!r}: no library has defined that namespace")
    return globals().setdefault(name, _Namespace(name))


class _Operator:
    def __init__(self, name: str, function: Callable[..., Any] | None) -> None:
        self.__name__, self._function = name, function
        self.default = self

    def __call__(self, *args: Any) -> Any:
        if self._function is None:
            raise NotImplementedError(f"Rushlight does not offer the operator torchvision::{self.__name__}")
        return self._function(*args)

    def __repr__(self) -> str:
        return f"<operator torchvision::{self.__name__}>"


def _vision(name: str) -> Any:
    from rushlight.vision import ops

    return getattr(ops, name)


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Any:
    return _vision("nms")(boxes, scores, iou_threshold)


def _roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool) -> Any:
    return _vision("roi_align")(input, rois, (height, width), scale, samples, aligned)


def _roi_pool(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Any:
    # The second result serves only the backward kernel of torchvision's library, and its Python code drops it.
    return _vision("roi_pool")(input, rois, (height, width), scale), None


def _ps_roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, samples: int) -> Any:
    return _vision("ps_roi_align")(input, rois, (height, width), scale, samples), None


def _ps_roi_pool(input: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Any:
    return _vision("ps_roi_pool")(input, rois, (height, width), scale), None


def _deform_conv2d(input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *options: int) -> Any:
    # The counts of groups, which come before `use_mask`, follow from the shapes.
    stride, padding, dilation, use_mask = options[0:2], options[2:4], options[4:6], options[8]
    return _vision("deform_conv2d")(input, offset, weight, bias, stride, padding, dilation, mask if use_mask else None)


class _Torchvision:
    """The operators of torchvision's library, with the arguments that its Python code passes."""

    nms = _Operator("nms", _nms)
    roi_align = _Operator("roi_align", _roi_align)
    roi_pool = _Operator("roi_pool", _roi_pool)
    ps_roi_align = _Operator("ps_roi_align", _ps_roi_align)
    ps_roi_pool = _Operator("ps_roi_pool", _ps_roi_pool)
    deform_conv2d = _Operator("deform_conv2d", _deform_conv2d)
    _cuda_version = _Operator("_cuda_version", lambda: -1)


# torchvision looks these up as it is imported.
for _name in (
    "_deform_conv2d_backward",
    "_ps_roi_align_backward",
    "_ps_roi_pool_backward",
    "_roi_align_backward",
    "_roi_pool_backward",
):
    setattr(_Torchvision, _name, _Operator(_name, None))

torchvision = _Torchvision()
