"""What both kinds of quantization share."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import TypeAlias

from rushlight import _C
from rushlight.nn.modules.module import Module

logger = logging.getLogger("rushlight.quantization")
logger.addHandler(logging.NullHandler())

Layers: TypeAlias = Iterable[str | Module | type[Module]]


def narrow_weights(reduce_range: bool | None) -> bool:
    return _C._needs_narrow_weights() if reduce_range is None else bool(reduce_range)


def paths_of(model: Module, layers: Layers | str) -> set[str]:
    """The paths of the modules or weights that are given by name, by class or as themselves."""
    modules = dict(model.named_modules(remove_duplicate=False))
    weights = model.state_dict().keys()
    found = set()
    for layer in [layers] if isinstance(layers, str | type) else layers:
        if isinstance(layer, type):
            found |= {path for path, module in modules.items() if isinstance(module, layer)}
            continue
        paths = {path for path, module in modules.items() if module is layer or path == layer}
        if not paths and not (isinstance(layer, str) and layer in weights):
            raise ValueError(f"the model has no layer or weight {layer!r}")
        found |= paths or {str(layer)}
    return found


def lies_under(name: str, paths: Iterable[str]) -> bool:
    return any(not path or f"{name}.".startswith(f"{path}.") for path in paths)
