"""The padding functions."""

__all__: list[str] = []
