"""What scripts ask about Apple's GPUs, which Rushlight does not run on."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Always False."""
    return False


def is_built() -> bool:
    """Always False."""
    return False
