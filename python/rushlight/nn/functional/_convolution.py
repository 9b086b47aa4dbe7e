"""The convolution functions."""

__all__: list[str] = []
