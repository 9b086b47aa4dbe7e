"""Where the tensors lie among a call's arguments or its results."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rushlight import _C
from rushlight._C import Tensor
from rushlight.utils import _pytree

# What cannot hide a tensor, and compares by value.
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, slice, enum.Enum, _C.dtype, _C.device)


def _paths(spec: _pytree.TreeSpec, path: str) -> Iterator[str]:
    if spec.is_leaf():
        yield path
    keys = getattr(spec.context, "_fields", spec.context)
    if not (isinstance(keys, Sequence) and len(keys) == spec.num_children):
        keys = range(spec.num_children)
    for key, child in zip(keys, spec.children_specs, strict=True):
        yield from _paths(child, f"{path}_{key}" if path else str(key))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with a mark on each that is already in use."""
    used, found = set(taken), []
    for name in names:
        found.append(name)
        while found[-1] in used:
            found[-1] += "_"
        used.add(found[-1])
    return found


class Nesting:
    """Containers, and those of their leaves that are not tensors."""

    def __init__(self, tree: Any, role: str) -> None:
        leaves, self.spec = _pytree.tree_flatten(tree)
        self.paths = list(_paths(self.spec, ""))
        self.fixed = {place: leaf for place, leaf in enumerate(leaves) if not isinstance(leaf, Tensor)}
        for place, leaf in self.fixed.items():
            if not isinstance(leaf, _PLAIN):
                raise TypeError(
                    f"a graph's {role} are tensors and plain values in tuples, lists and dicts, but "
                    f"{self.paths[place] or 'this one'} is a {type(leaf).__name__}. Leave it out, or register its type "
                    "with utils._pytree.register_pytree_node."
                )

    def __str__(self) -> str:
        return f"{self.spec} with {list(self.fixed.values())}" if self.fixed else str(self.spec)

    def names(self) -> list[str]:
        """For each tensor, the keys that lead to it."""
        return [path for place, path in enumerate(self.paths) if place not in self.fixed]

    def flatten(self, tree: Any) -> list[Tensor]:
        """The tensors of a tree that is like the first in all else."""
        try:
            leaves = self.spec.flatten_up_to(tree)
        except ValueError as error:
            raise TypeError(f"the graph was captured for other arguments: {error}") from None
        for place, leaf in enumerate(leaves):
            expected = self.fixed.get(place)
            if place not in self.fixed and not isinstance(leaf, Tensor):
                raise TypeError(f"the graph takes a tensor for {self.paths[place]}, but got {type(leaf).__name__}")
            if place in self.fixed and (isinstance(leaf, Tensor) or repr(leaf) != repr(expected)):
                raise ValueError(f"the graph was captured for {self.paths[place]}={expected!r}, but got {leaf!r}")
        return [leaf for place, leaf in enumerate(leaves) if place not in self.fixed]

    def build(self, tensors: Iterable[Tensor]) -> Any:
        rest = iter(tensors)
        places = range(len(self.paths))
        return self.spec.unflatten(self.fixed[place] if place in self.fixed else next(rest) for place in places)


class CallForm:
    """How a function was called. Its tensors are in the order of its parameters, whether or not they had keywords."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        # An imported model takes `*args`, but has names for them.
        self._positional += getattr(getattr(function, "__self__", None), "_variadic_names", ())
        self._count = len(args)
        given = self.by_name(args, kwargs)
        order = [*list(given)[: len(args)], *self._positional, *(parameter.name for parameter in parameters), *given]
        self.arguments = [name for name in dict.fromkeys(order) if name in given]
        self.nesting = Nesting({name: given[name] for name in self.arguments}, "inputs")

    def by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = [*self._positional, *(f"input_{place}" for place in range(len(self._positional), len(args)))]
        given = dict(zip(names, args, strict=False))
        if repeated := given.keys() & kwargs.keys():
            raise TypeError(f"got several values for the argument {min(repeated)!r}")
        return given | dict(kwargs)

    def flatten(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Tensor]:
        given = self.by_name(args, kwargs)
        if given.keys() != set(self.arguments):
            raise TypeError(f"the graph was captured for the arguments {self.arguments}, but got {list(given)}")
        return self.nesting.flatten(given)

    def build(self, tensors: Iterable[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        items = list(self.nesting.build(tensors).items())
        return tuple(value for _, value in items[: self._count]), dict(items[self._count :])
