"""The softmax functions."""

__all__: list[str] = []
