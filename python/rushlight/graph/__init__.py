"""Models as static graphs of operators."""

from rushlight.graph._captured import CapturedModule as CapturedModule
from rushlight.graph._captured import capture as capture
from rushlight.graph._delegating import Backend as Backend
from rushlight.graph._delegating import delegate as delegate
from rushlight.graph._parts import Part as Part
from rushlight.graph._parts import Step as Step
from rushlight.graph._parts import Value as Value
from rushlight.graph._saving import load as load
from rushlight.graph._saving import save as save
