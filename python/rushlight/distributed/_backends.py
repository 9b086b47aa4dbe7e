"""The names by which programs ask for a back end. MPI serves CPU tensors under each, and NCCL those on a GPU."""

from __future__ import annotations

import os
from typing import Any

from rushlight import _C, _gpu
from rushlight.distributed import _installation


class Backend(str):
    """`Backend("GLOO")` is "gloo"."""

    UNDEFINED = "undefined"
    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"
    UCC = "ucc"
    XCCL = "xccl"

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a back end's name must be a string, but got {name!r}")
        return name.lower()


def resolve(backend: str | None) -> str:
    """The name that `get_backend` will give. Raises unless MPI can stand in for it."""
    name: str = Backend(backend or Backend.UNDEFINED)
    if name == Backend.UNDEFINED:
        return Backend.GLOO
    by_device = dict(entry.partition(":")[::2] for entry in name.split(",")) if ":" in name else {"cpu": name}
    if by_device.get("cpu") in (Backend.GLOO, Backend.MPI):
        return name
    if Backend.NCCL in by_device.values() and len(by_device) == 1 and is_nccl_available() and _gpu.device_count():
        return name
    is_known = by_device.get("cpu") in (None, Backend.NCCL, Backend.UCC, Backend.XCCL)
    raise (RuntimeError if is_known else ValueError)(
        f'the back end {backend!r} is not available. Ask for "gloo" or "mpi", which both run on MPI. '
        '"nccl" needs a GPU and NCCL.'
    )


def get_default_backend_for_device(device: str | _C.device) -> str:
    """PyTorch's choice for this kind of device."""
    kind = _C.device(device).type
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"there is no back end for the device {kind}")
    return Backend.GLOO if kind == "cpu" else Backend.NCCL


def is_available() -> bool:
    """Always true. MPI is only needed once there is a second rank."""
    return True


def is_gloo_available() -> bool:
    """Always true, as "gloo" is another name of the one back end."""
    return True


def is_mpi_available() -> bool:
    """Whether an mpiexec is installed."""
    return _installation.locate_mpiexec() is not None


def is_nccl_available() -> bool:
    """Whether this build has the CUDA back end, and NCCL is installed."""
    return _gpu.backend is not None and bool(_gpu.backend.has_nccl())


def is_ucc_available() -> bool:
    """False."""
    return False


def is_xccl_available() -> bool:
    """False."""
    return False


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` takes this name."""
    try:
        return resolve(backend) != Backend.MPI or is_mpi_available()
    except (RuntimeError, ValueError):
        return False


def is_torchelastic_launched() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ
