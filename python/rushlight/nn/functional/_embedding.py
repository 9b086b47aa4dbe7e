"""The embedding functions."""

__all__: list[str] = []
