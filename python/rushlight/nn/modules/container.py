"""Modules that hold other modules, or parameters, by position or by key."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self, SupportsIndex, cast, overload

from rushlight._C import Tensor
from rushlight.nn.modules import _members, _text
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(index: SupportsIndex, length: int) -> int:
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for {length} entries")
    return position % length


def _pairs(entries: Any) -> list[tuple[str, Any]]:
    """The keys and values of a mapping, of one of the dicts below, or of an iterable of pairs."""
    if isinstance(entries, Mapping | ModuleDict | ParameterDict):
        return list(entries.items())
    return [(key, value) for key, value in entries]


class _ModuleSequence(Module):
    """The list operations on children. Those that move a child name all of them by their new positions."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return cast("Iterator[Module]", iter(self._modules.values()))

    @overload
    def __getitem__(self, idx: slice) -> Self: ...
    @overload
    def __getitem__(self, idx: SupportsIndex) -> Module: ...
    def __getitem__(self, idx: slice | SupportsIndex) -> Module:
        if isinstance(idx, slice):
            return self._from_entries(list(self._modules.items())[idx])
        return cast("Module", self._modules[self._name_at(idx)])

    def __setitem__(self, idx: SupportsIndex, module: Module) -> None:
        setattr(self, self._name_at(idx), module)

    def __delitem__(self, idx: slice | SupportsIndex) -> None:
        kept = list(self)
        del kept[idx if isinstance(idx, slice) else _position(idx, len(self))]
        self._renumber(kept)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        # A slice of a Sequential keeps its names, so the next position may be taken.
        number = next(number for number in itertools.count(len(self)) if str(number) not in self._modules)
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Adds a module before the one at `index`."""
        _members.check_kind(module, Module, "child module", str(index))
        modules = list(self)
        modules.insert(index if index == len(self) else _position(index, len(self)), module)
        self._renumber(modules)
        return self

    def pop(self, key: slice | SupportsIndex) -> Module:
        """Removes and returns a module, or a slice of them."""
        removed = self[key]
        del self[key]
        return removed

    def _from_entries(self, entries: list[tuple[str, Module | None]]) -> Self:
        raise NotImplementedError

    def _name_at(self, index: SupportsIndex) -> str:
        return next(itertools.islice(self._modules, _position(index, len(self)), None))

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}


class Sequential(_ModuleSequence):
    """Feeds each module the output of the one before. Takes the modules, or one OrderedDict that names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in args[0].items() if is_named else ((str(i), module) for i, module in enumerate(args)):
            self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *self._addend(other))

    def __iadd__(self, other: Iterable[Module]) -> Self:
        return self.extend(self._addend(other))

    def __mul__(self, times: int) -> Sequential:
        return Sequential(*self._repeated(times))

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend(self._repeated(times)[len(self) :])

    def _from_entries(self, entries: list[tuple[str, Module | None]]) -> Self:
        return type(self)(OrderedDict(entries))

    @staticmethod
    def _addend(other: object) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to a Sequential, not {type(other).__name__}")
        return other

    def _repeated(self, times: int) -> list[Module]:
        if operator.index(times) <= 0:
            raise ValueError(f"a Sequential can only be repeated a positive number of times, but got {times}")
        return list(self) * times


class ModuleList(_ModuleSequence):
    """A list whose entries are registered as submodules."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __repr__(self) -> str:
        runs = []
        first = 0
        for text, alike in itertools.groupby(map(repr, self)):
            count = len(list(alike))
            runs.append((str(first), text) if count == 1 else (f"{first}-{first + count - 1}", f"{count} x {text}"))
            first += count
        return _text.outline(self._get_name(), "", runs)

    def _from_entries(self, entries: list[tuple[str, Module | None]]) -> Self:
        return type(self)([cast("Module", module) for _, module in entries])


class ModuleDict(Module):
    """A dict whose values are registered as submodules."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    @property
    def _entries(self) -> dict[str, Module]:
        return cast("dict[str, Module]", self._modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Module:
        return self._entries[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        return self._entries.keys()

    def values(self) -> ValuesView[Module]:
        return self._entries.values()

    def items(self) -> ItemsView[str, Module]:
        return self._entries.items()

    def clear(self) -> None:
        self._modules.clear()

    def pop(self, key: str) -> Module:
        return self._entries.pop(key)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for key, module in _pairs(modules):
            self[key] = module


def _as_parameter(value: object) -> object:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _describe_entry(key: object, value: object, type_text: str) -> str:
    if not isinstance(value, Tensor):
        return f"  ({key}): Object of type: {type(value).__name__}"
    kind = "Parameter" if isinstance(value, Parameter) else "Tensor"
    return f"  ({key}): {kind} containing: [{type_text} of size {'x'.join(map(str, value.shape))}]"


class ParameterList(Module):
    """A list whose tensors are registered as parameters. It can hold other objects too."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(self._size))

    def __getitem__(self, idx: slice | SupportsIndex) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        return getattr(self, str(_position(idx, self._size)))

    def __setitem__(self, idx: SupportsIndex, param: Any) -> None:
        setattr(self, str(_position(idx, self._size)), _as_parameter(param))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("a ParameterList only holds parameters, and cannot be called")

    def append(self, value: Any) -> Self:
        """Adds a value at the end."""
        setattr(self, str(self._size), _as_parameter(value))
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Adds values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("a ParameterList is extended by an iterable of tensors, not by a Tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return "\n".join(_describe_entry(i, value, str(getattr(value, "dtype", ""))) for i, value in enumerate(self))


class ParameterDict(Module):
    """A dict whose tensors are registered as parameters. It can hold other objects too."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __or__(self, other: ParameterDict) -> ParameterDict:
        return ParameterDict(_pairs(self) + _pairs(other))

    def __ror__(self, other: ParameterDict) -> ParameterDict:
        return ParameterDict(_pairs(other) + _pairs(self))

    def __ior__(self, other: ParameterDict) -> Self:
        self.update(other)
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("a ParameterDict only holds parameters, and cannot be called")

    def keys(self) -> KeysView[str]:
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        return (self[key] for key in self)

    def items(self) -> Iterator[tuple[str, Any]]:
        return ((key, self[key]) for key in self)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        if not self._keys:
            raise KeyError("popitem(): the ParameterDict is empty")
        key = next(reversed(self))
        return key, self.pop(key)

    def clear(self) -> None:
        while self._keys:
            self.popitem()

    def copy(self) -> ParameterDict:
        return ParameterDict(self)

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        return ParameterDict((key, default) for key in keys)

    def update(self, parameters: Any) -> None:
        """Adds entries. Those of a mapping other than an OrderedDict are added in the order of their keys."""
        pairs = _pairs(parameters)
        if isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict):
            pairs.sort(key=operator.itemgetter(0))
        for key, value in pairs:
            self[key] = value

    def extra_repr(self) -> str:
        return "\n".join(
            _describe_entry(key, value, value.type() if isinstance(value, Tensor) else "")
            for key, value in self.items()
        )
