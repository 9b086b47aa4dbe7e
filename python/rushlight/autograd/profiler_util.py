"""The classes of a profile's results, where PyTorch has them."""

from rushlight.profiler._event_list import EventList
from rushlight.profiler._events import FunctionEvent, FunctionEventAvg, Interval, Kernel

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval", "Kernel"]
