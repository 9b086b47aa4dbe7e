"""NumPy's names for the dtypes, and its rules of promotion and casting."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

from rushlight import _C, _type_info
from rushlight._C import Tensor

__all__ = [
    "can_cast", "complexfloating", "dtype", "finfo", "floating", "generic", "iinfo", "inexact", "integer", "isdtype",
    "issubdtype", "number", "promote_types", "result_type", "signedinteger", "unsignedinteger",
]  # fmt: skip

DType: TypeAlias = _C.dtype

_MEMBERS = {
    "b": [_C.bool],
    "u": [_C.uint8, _C.uint16, _C.uint32, _C.uint64],
    "i": [_C.int8, _C.int16, _C.int32, _C.int64],
    "f": [_C.bfloat16, _C.float16, _C.float32, _C.float64],
    "c": [_C.complex32, _C.complex64, _C.complex128],
}
_KIND_ORDER = "".join(_MEMBERS)
KINDS = {member: kind for kind, members in _MEMBERS.items() for member in members}
NAMES = {member: str(member).rpartition(".")[2] for member in KINDS}
_SIZED = {f"{kind}{member.itemsize}": member for member, kind in KINDS.items()}
_SPELLINGS = {name: member for member, name in NAMES.items()} | _SIZED
for _code, _words in {
    "b1": "? bool_",
    "i1": "b byte",
    "i2": "h short",
    "i4": "i intc",
    "i8": "l q n p int int_ intp long longlong",
    "u1": "B ubyte",
    "u2": "H ushort",
    "u4": "I uintc",
    "u8": "L Q N P uint uintp ulong ulonglong",
    "f2": "e half",
    "f4": "f single",
    "f8": "d float double",
    "c8": "F csingle",
    "c16": "D complex cdouble",
}.items():
    _SPELLINGS.update(dict.fromkeys(_words.split(), _SIZED[_code]))

# Python's numbers are weak: they have a kind, but take their precision from the arrays that they meet.
WEAK: dict[type, DType] = {bool: _C.bool, int: _C.int64, float: _C.float64, complex: _C.complex128}
LIMITS = {
    member: (_type_info.iinfo(member).min, _type_info.iinfo(member).max) for member in KINDS if KINDS[member] in "ui"
}

STANDARD_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "ui",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "uifc",
}


class _Family(type):
    _kinds = ""


generic = _Family("generic", (), {"_kinds": "buifc"})
number = _Family("number", (), {"_kinds": "uifc"})
integer = _Family("integer", (), {"_kinds": "ui"})
signedinteger = _Family("signedinteger", (), {"_kinds": "i"})
unsignedinteger = _Family("unsignedinteger", (), {"_kinds": "u"})
inexact = _Family("inexact", (), {"_kinds": "fc"})
floating = _Family("floating", (), {"_kinds": "f"})
complexfloating = _Family("complexfloating", (), {"_kinds": "c"})


def as_dtype(spec: Any, default: DType = _C.float64) -> DType:
    """From one of our dtypes or NumPy's, a Python type or a string."""
    if type(spec) is DType:
        return spec
    if spec is None:
        return default
    name = spec.__name__ if isinstance(spec, type) else getattr(spec, "str", spec)
    found = _SPELLINGS.get(name.lstrip("<=|")) if isinstance(name, str) else None
    if found is None:
        raise TypeError(f"data type {spec!r} not understood: arrays hold bools and numbers in the machine's byte order")
    return found


class _DTypeClass(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, DType)


class dtype(metaclass=_DTypeClass):
    """`dtype(spec)` is the dtype that a string, a Python type or a NumPy dtype stands for."""

    def __new__(cls, dtype: Any) -> Any:
        return as_dtype(dtype)


def _dtype_of(value: Any) -> DType:
    if isinstance(value, Tensor):
        return value.dtype
    return as_dtype(value if isinstance(value, type) else getattr(value, "dtype", value))


def inexact_dtype(of: DType) -> DType:
    """The dtype of a mean or a quotient."""
    return of if KINDS[of] in "fc" else _C.float64


@functools.cache
def _promote(a: DType, b: DType) -> DType:
    low, high = sorted((a, b), key=lambda each: (_KIND_ORDER.index(KINDS[each]), each.itemsize))
    kinds = KINDS[low] + KINDS[high]
    if low is high or low is _C.bool or kinds in ("uu", "ii"):
        return high
    if kinds == "ui":
        return _SIZED.get(f"i{max(2 * low.itemsize, high.itemsize)}", _C.float64)
    if {low, high.to_real()} == {_C.float16, _C.bfloat16}:
        low = _C.float32
    width = min(2 * low.itemsize, 8) if low in LIMITS else low.to_real().itemsize
    if width <= high.to_real().itemsize:
        return high
    return _SIZED[f"c{2 * width}" if high.is_complex else f"f{width}"]


def common_dtype(types: Iterable[DType | type]) -> DType:
    """Where dtypes and the types of Python numbers meet, by NEP 50."""
    ranked = sorted(types, key=lambda each: (each in WEAK, -_KIND_ORDER.index(KINDS[as_dtype(each)])))
    result = as_dtype(ranked[0])
    for each in ranked[1:]:
        if isinstance(each, DType):
            result = _promote(result, each)
        elif each is complex and result.is_floating_point:
            result = _promote(result, _C.complex64)
        elif KINDS[result] not in {bool: "buifc", int: "uifc", float: "fc", complex: "c"}[each]:
            result = WEAK[each]
    return result


def promote_types(type1: Any, type2: Any, /) -> DType:
    """The smallest dtype to which both can be cast safely."""
    return _promote(as_dtype(type1), as_dtype(type2))


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype of arithmetic on these arrays, dtypes and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type needs at least one array or dtype")
    return common_dtype(type(each) if type(each) in WEAK else _dtype_of(each) for each in arrays_and_dtypes)


def can_cast(from_: Any, to: Any, casting: str = "safe") -> bool:
    """Whether the rule allows the cast: "no", "equiv", "safe", "same_kind" or "unsafe"."""
    source, target = _dtype_of(from_), as_dtype(to)
    match casting:
        case "no" | "equiv":
            return source is target
        case "safe":
            return _promote(source, target) is target
        case "same_kind":
            return _KIND_ORDER.index(KINDS[source]) <= _KIND_ORDER.index(KINDS[target])
        case "unsafe":
            return True
    raise ValueError(f"casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', but got {casting!r}")


def check_cast(source: DType, target: DType, casting: str) -> None:
    if not can_cast(source, target, casting):
        raise TypeError(f"cannot cast from {NAMES[source]} to {NAMES[target]} by the rule {casting!r}")


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether the dtype is `kind`: a dtype, a name such as "integral" or "real floating", or any in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in STANDARD_KINDS:
        raise ValueError(f"the kind must be one of {list(STANDARD_KINDS)}, but got {kind!r}")
    return KINDS[as_dtype(dtype)] in STANDARD_KINDS[kind]


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the first dtype is the second, or belongs to a family such as `floating`."""
    if not isinstance(arg2, _Family):
        return not isinstance(arg1, _Family) and as_dtype(arg1) is as_dtype(arg2)
    return set(arg1._kinds if isinstance(arg1, _Family) else KINDS[as_dtype(arg1)]) <= set(arg2._kinds)


class finfo(_type_info.finfo):
    """The limits of a floating-point dtype, or of the parts of a complex one."""

    dtype: Any

    def __init__(self, dtype: Any, /) -> None:
        real = _dtype_of(dtype).to_real()
        if not real.is_floating_point:
            raise ValueError(f"finfo needs a floating-point dtype, but got {NAMES[real]}")
        super().__init__(real)
        self.dtype = real
        self.epsneg = self.eps / 2
        self.smallest_subnormal = self.tiny * self.eps


class iinfo(_type_info.iinfo):
    """The limits of an integer dtype."""

    dtype: Any

    def __init__(self, int_type: Any, /) -> None:
        found = _dtype_of(int_type)
        if found not in LIMITS:
            raise ValueError(f"iinfo needs an integer dtype, but got {NAMES[found]}")
        super().__init__(found)
        self.dtype = found
