"""Computer vision, laid out as torchvision is."""

from rushlight.vision import models

__all__ = ["models"]
