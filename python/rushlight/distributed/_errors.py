"""The exceptions that PyTorch's programs catch."""


class DistError(RuntimeError):
    """Ranks could not work together."""


class DistBackendError(DistError):
    """An operation failed after it had started."""


class DistNetworkError(DistError):
    """Never raised: MPI does not tell a network's faults from others."""


class DistStoreError(DistError):
    """The ranks did not meet in time."""
