"""The samples of offered operators that need something which Rushlight lacks. Each must raise.

docs/missing-operators.md shows this table.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch


class Gap(NamedTuple):
    entry: str
    samples: str
    reason: str
    covers: Callable


def _is_complex(value):
    if isinstance(value, torch.Tensor):
        return value.is_complex()
    return isinstance(value, complex) or (isinstance(value, torch.dtype) and value.is_complex)


def _has_complex(sample):
    return any(map(_is_complex, [sample.input, *sample.args, *sample.kwargs.values()]))


_COMPLEX = "There are no complex dtypes."

GAPS = [
    Gap("masked_fill", "error inputs with a complex value", _COMPLEX, _has_complex),
    Gap("nn.functional.conv1d", "the error input with a complex bias", _COMPLEX, _has_complex),
    Gap("nn.functional.conv2d", "the error input with a complex bias", _COMPLEX, _has_complex),
    Gap("norm.nuc", "all", "The nuclear norm needs a singular value decomposition.", lambda sample: True),
]


def gap_for(entry, sample):
    return next((gap for gap in GAPS if gap.entry == entry.full_name and gap.covers(sample)), None)
