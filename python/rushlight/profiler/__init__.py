"""Where a program's time and memory go. docs/profiling.md is the manual."""

from rushlight.profiler._events import DeviceType
from rushlight.profiler._memory import MemoryProfile
from rushlight.profiler._ranges import record_function
from rushlight.profiler.profiler import (
    ProfilerAction,
    ProfilerActivity,
    kineto_available,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "DeviceType",
    "MemoryProfile",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
