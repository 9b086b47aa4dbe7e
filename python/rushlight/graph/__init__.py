"""Models as static graphs of operators."""

from rushlight.graph._captured import CapturedModule as CapturedModule
from rushlight.graph._captured import capture as capture
from rushlight.graph._saving import load as load
from rushlight.graph._saving import save as save
