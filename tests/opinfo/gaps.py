"""The samples on which offered operators part from PyTorch. docs/missing-operators.md shows both tables."""

from collections.abc import Callable
from typing import NamedTuple

import torch


class Difference(NamedTuple):
    entry: str
    samples: str
    reason: str
    covers: Callable


def _is_complex(value):
    if isinstance(value, torch.Tensor):
        return value.is_complex()
    if isinstance(value, tuple | list):
        return any(map(_is_complex, value))
    return isinstance(value, complex) or (isinstance(value, torch.dtype) and value.is_complex)


def has_complex(sample):
    return _is_complex([sample.input, *sample.args, *sample.kwargs.values()])


def _as_list(value):
    return list(value) if isinstance(value, tuple | list) else [value]


def _outs(sample):
    return _as_list(sample.kwargs.get("out", ()))


def _out_overlaps(sample):
    inputs = [x for x in [*_as_list(sample.input), *sample.args] if isinstance(x, torch.Tensor)]
    return any(
        0 in out.stride() or any(out.untyped_storage() is x.untyped_storage() for x in inputs) for out in _outs(sample)
    )


def _out_is_wider(sample):
    return any(out.dtype == torch.float64 != sample.input.dtype for out in _outs(sample))


def _complex(entry, samples):
    return Difference(entry, samples, "There are no complex dtypes.", has_complex)


def _overlapping(entry):
    return Difference(
        entry, "`out` overlaps an input, or itself", "The result is computed, then copied.", _out_overlaps
    )


def _wider(entry):
    return Difference(entry, "`out` has a wider dtype than the result", "The result is cast.", _out_is_wider)


# These need something that Rushlight lacks, and must raise.
REFUSED = [
    _complex("masked_fill", "error inputs with a complex value"),
    _complex("nn.functional.conv1d", "the error input with a complex bias"),
    _complex("nn.functional.conv2d", "the error input with a complex bias"),
    Difference("norm.nuc", "all", "The nuclear norm needs a singular value decomposition.", lambda sample: True),
]

# Error inputs that Rushlight may accept. If it does, `out` must get what PyTorch returns when there is no `out`.
ACCEPTED = [
    _wider("aminmax"),
    _overlapping("cat"),
    _overlapping("gather"),
    _wider("gather"),
    _overlapping("index_select"),
    _overlapping("kthvalue"),
    _overlapping("masked_select"),
    _overlapping("take"),
]


def is_listed(table, entry, sample):
    return any(row.entry == entry.full_name and row.covers(sample) for row in table)
