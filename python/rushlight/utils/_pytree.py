"""Takes nested containers apart into their leaves and a description, and puts them together again.

Only the exact types that are registered count as containers, and named tuples. None is a leaf.
"""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from rushlight._C import Size

Context: TypeAlias = Any
PyTree: TypeAlias = Any
_IsLeaf: TypeAlias = Callable[[PyTree], bool] | None


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]]
    unflatten_fn: Callable[[Any, Context], Any]


class MappingKey(NamedTuple):
    key: Any


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]],
    unflatten_fn: Callable[[Any, Context], Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Context], Any] | None = None,
    from_dumpable_context: Callable[[Any], Context] | None = None,
    flatten_with_keys_fn: Callable[[Any], Any] | None = None,
) -> None:
    """Makes a type a container. `flatten_fn` gives its children and a context, from which `unflatten_fn` rebuilds it.

    The keywords serve functions that are not offered: those that serialise a description or give paths to leaves.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn)


def _dict_flatten(mapping: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: dict[Any, Any]) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), value) for key, value in mapping.items()], list(mapping)


def _dict_unflatten(values: Iterable[Any], keys: Context) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


register_pytree_node(tuple, lambda items: (items, None), lambda items, _: tuple(items))
register_pytree_node(list, lambda items: (items, None), lambda items, _: list(items))
register_pytree_node(Size, lambda items: (items, None), lambda items, _: tuple(items))
register_pytree_node(deque, lambda items: (items, items.maxlen), deque)
register_pytree_node(dict, _dict_flatten, _dict_unflatten)
register_pytree_node(OrderedDict, _dict_flatten, lambda values, keys: OrderedDict(_dict_unflatten(values, keys)))
register_pytree_node(
    defaultdict,
    lambda mapping: (mapping.values(), [mapping.default_factory, list(mapping)]),
    lambda values, context: defaultdict(context[0], _dict_unflatten(values, context[1])),
)
_NAMED_TUPLE = NodeDef(NamedTuple, lambda items: (items, type(items)), lambda items, cls: cls(*items))
_OPERATOR_RESULT = NodeDef("return_types", lambda items: (items, type(items)), lambda items, cls: cls(items))


def _restore_spec(kind: Any, context: Context, children: list[TreeSpec]) -> TreeSpec:
    nodes = {None: None, NamedTuple: _NAMED_TUPLE, "return_types": _OPERATOR_RESULT} | SUPPORTED_NODES
    return TreeSpec(nodes[kind], context, children)


def _node_of(tree: PyTree, is_leaf: _IsLeaf) -> NodeDef | None:
    if is_leaf is not None and is_leaf(tree):
        return None
    node = SUPPORTED_NODES.get(type(tree))
    if node is None and isinstance(tree, tuple):
        if hasattr(tree, "_fields"):
            return _NAMED_TUPLE
        if type(tree).__module__ == "rushlight.return_types":
            return _OPERATOR_RESULT
    return node


class TreeSpec:
    """The structure of a tree, without its leaves."""

    def __init__(self, node: NodeDef | None, context: Context, children: list[TreeSpec]) -> None:
        self._node = node
        self.type = None if node is None else node.type
        self.context = context
        self.children_specs = children
        self.num_children = len(children)
        self.num_leaves: int = 1 if node is None else sum(child.num_leaves for child in children)

    def is_leaf(self) -> bool:
        return self._node is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (self.type, self.context, self.children_specs) == (other.type, other.context, other.children_specs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_spec, (self.type, self.context, self.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))

    def __repr__(self) -> str:
        name = getattr(self.type, "__name__", self.type)
        return "*" if self.is_leaf() else f"TreeSpec({name}, {self.context}, {self.children_specs})"

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """A tree of this structure with the given leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"the structure {self} has {self.num_leaves} leaves, but got {len(leaves)}")
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self._node is None:
            return next(leaves)
        return self._node.unflatten_fn([child._build(leaves) for child in self.children_specs], self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The parts of a tree that lie where this structure has its leaves. Mappings are matched by key."""
        if self._node is None:
            return [tree]
        if self.type in (dict, OrderedDict) and isinstance(tree, dict) and tree.keys() == set(self.context):
            children = [tree[key] for key in self.context]
        else:
            node = _node_of(tree, None)
            items, context = node.flatten_fn(tree) if node else ((), None)
            children = list(items)
            if node is not self._node or context != self.context or len(children) != self.num_children:
                raise ValueError(f"expected the structure {self}, but got {tree_structure(tree)}")
        pairs = zip(self.children_specs, children, strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]


_LEAF = TreeSpec(None, None, [])


def _flatten(tree: PyTree, is_leaf: _IsLeaf, leaves: list[Any]) -> TreeSpec:
    node = _node_of(tree, is_leaf)
    if node is None:
        leaves.append(tree)
        return _LEAF
    children, context = node.flatten_fn(tree)
    return TreeSpec(node, context, [_flatten(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, depth first, and the structure."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected a TreeSpec, but got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """A tree of the same structure, with the function's result for each leaf and the matching parts of `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_only(type_or_pred: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """As `tree_map`, for only the leaves of a type, or those that a predicate chooses."""
    is_predicate = callable(type_or_pred) and not isinstance(type_or_pred, type)
    chooses = type_or_pred if is_predicate else lambda leaf: isinstance(leaf, type_or_pred)
    return tree_map(lambda leaf: func(leaf) if chooses(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    return any(map(pred, tree_leaves(tree, is_leaf)))
