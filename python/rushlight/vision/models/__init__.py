"""Image classifiers, with torchvision's parameter names."""

from rushlight.vision.models.resnet import *  # noqa: F403
from rushlight.vision.models.resnet import __all__ as __all__
