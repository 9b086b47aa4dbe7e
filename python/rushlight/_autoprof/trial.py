"""One library's side of a case: making its arguments, calling it and timing it."""

from __future__ import annotations

import base64
import contextlib
import functools
import gc
import importlib
import math
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .case import Case
from .inputs import Inputs

# Methods that programs reach through syntax, which is quicker than a call by name.
SYNTAX = {
    "__getitem__": "{0}[{1}]",
    "__setitem__": "{0}[{1}] = {2}",
    "__add__": "{0} + {1}",
    "__mul__": "{0} * {1}",
    "__rsub__": "{1} - {0}",
    "__rtruediv__": "{1} / {0}",
    "__matmul__": "{0} @ {1}",
    "__lt__": "{0} < {1}",
    "__and__": "{0} & {1}",
    "__invert__": "~{0}",
    "__iadd__": "{0} += {1}",
    "__imul__": "{0} *= {1}",
} | {name: "{0}." + name for name in ("T", "mT", "H", "mH", "data", "shape")}

# Where PyTorch's users find what Rushlight has in these subpackages.
PEER_PACKAGES = {"metrics": "sklearn.metrics", "vision": "torchvision"}

# How many elements of a result go to the other process, beside the mean of all.
SAMPLE = 4096
# A batch of calls lasts this long, which is thousands of times the cost of reading the clock.
BATCH_SECONDS = 2e-4
# An in-place call gets a fresh first argument each time. A batch's copies stay within this many elements, and so in
# the cache.
FRESH_ELEMENTS = 4096
# The first call of a turn wakes the threads and fills the caches, which only a call this long can neglect.
LONG_CALL_SECONDS = 0.02
# PyTorch's profiler takes far longer to read its events than the calls take to make them.
PROFILED_CALLS = 10


def find(framework: Any, operator: str) -> Any:
    """The function, class or method with this name."""
    first, *rest = operator.split(".")
    if framework.__name__ == "torch" and first in PEER_PACKAGES:
        return functools.reduce(getattr, rest, importlib.import_module(PEER_PACKAGES[first]))
    return functools.reduce(getattr, [first, *rest], framework)


def _streamed(metric: Any, output: Any, target: Any) -> Any:
    stream = metric()
    stream.update(output, target)
    return stream.compute()


class Call:
    """A case with its arguments made, in one layout, and for one pass."""

    def __init__(self, inputs: Inputs, case: Case, layout: str, backward: bool) -> None:
        self.framework = framework = inputs.framework
        if framework.__name__ == "torch" and case.counterpart:
            case = case._replace(operator=case.counterpart[0], arguments=case.counterpart[1])
        self.case, self.backward = case, backward
        arguments, keywords = inputs.evaluate(f"(lambda *args, **kwargs: (args, kwargs))({case.arguments})")
        first = self._tensors(arguments[:1])
        self.shapes = [list(tensor.shape) for tensor in self._tensors([arguments, list(keywords.values())])]
        self.applies = layout == "contiguous" or (case.transposes and any(map(self._can_transpose, first)))
        self.leaves: list[Any] = []
        if not self.applies:
            return
        self.names = {
            f"a{place}": self._prepared(value, transposed=layout == "transposed" and place == 0)
            for place, value in enumerate(arguments)
        }
        parts = [*self.names, *(f"{name}={name}" for name in keywords)]
        self.names |= {name: self._prepared(value, transposed=False) for name, value in keywords.items()}
        self.statement = self._statement(parts)
        if backward:
            self._record()

    def _tensors(self, value: Any) -> list[Any]:
        if isinstance(value, list | tuple):
            return [tensor for part in value for tensor in self._tensors(part)]
        return [value] if isinstance(value, self.framework.Tensor) else []

    def _can_transpose(self, tensor: Any) -> bool:
        return bool(tensor.layout == self.framework.strided and tensor.dim() > 1 and min(tensor.shape[-2:]) > 1)

    def _prepared(self, value: Any, transposed: bool) -> Any:
        if not self._tensors(value):
            return value
        if isinstance(value, list | tuple):
            return type(value)(self._prepared(part, transposed) for part in value)
        is_fixed = hasattr(value, "is_fixed")
        if transposed and self._can_transpose(value):
            value = value.mT.contiguous().mT
        if self.backward and not is_fixed and (value.is_floating_point() or value.is_complex()):
            value = value.detach().requires_grad_()
            self.leaves.append(value)
        return value

    def _statement(self, parts: list[str]) -> str:
        case = self.case
        function = find(self.framework, case.operator)
        if not case.operator.startswith("Tensor."):
            self.names["function"] = functools.partial(_streamed, function) if isinstance(function, type) else function
            return f"function({', '.join(parts)})"
        if case.name in SYNTAX:
            return SYNTAX[case.name].format(*parts)
        return f"a0.{case.name}({', '.join(parts[1:])})" if callable(function) else f"a0.{case.name}"

    def _record(self) -> None:
        """Runs the forward pass, after which the statement is the backward pass alone."""
        self.applies = self.case.differentiates and bool(self.leaves)
        results = self._tensors(self._forward()) if self.applies else []
        if self.case.agreement == "first":
            results = results[:1]
        if self.case.agreement == "magnitudes":
            results = [result.abs() for result in results]
        results = [result for result in results if result.requires_grad]
        self.applies = bool(results)
        self.names = {
            "grad": self.framework.autograd.grad,
            "results": results,
            "leaves": self.leaves,
            "slopes": [self._slope(result) for result in results],
        }
        self.statement = "grad(results, leaves, slopes, retain_graph=True, allow_unused=True)"

    def _slope(self, result: Any) -> Any:
        if result.layout != self.framework.strided:
            return result.detach()
        pattern = np.resize(np.linspace(0.5, 1.5, 13, dtype=np.float32), tuple(result.shape))
        return self.framework.from_numpy(pattern).to(result.dtype, copy=True)

    def _forward(self) -> Any:
        names = dict(self.names)
        if not self.case.is_in_place:
            return eval(self.statement, names)
        names["a0"] = names["a0"].clone()
        exec(self.statement, names)
        return names["a0"]

    def results(self) -> list[tuple[str, Any]]:
        """Each result's dtype, and its values as an array."""
        self.framework.manual_seed(0)
        start = time.perf_counter()
        value = eval(self.statement, self.names) if self.backward else self._forward()
        self.first_seconds = time.perf_counter() - start
        return list(self._arrays(value))

    def _arrays(self, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, self.framework.Tensor):
            dtype = str(value.dtype).rpartition(".")[2]
            value = (value if value.layout == self.framework.strided else value.to_dense()).detach()
            if dtype in ("bfloat16", "float16", "complex32"):
                value = value.cfloat() if value.is_complex() else value.float()
            yield dtype, value.resolve_conj().resolve_neg().numpy()
        elif isinstance(value, list | tuple) and (self.backward or self._tensors(value)):
            for part in value:
                yield from self._arrays(part)
        elif value is not None:
            yield "number", np.asarray(value)

    @functools.cached_property
    def _loop(self) -> Callable[[Any], None]:
        """A function in which the arguments are local names, so that the loop costs next to nothing."""
        names = dict(self.names)
        parameters = ", ".join(f"{name}={name}" for name in self.names)
        source = f"def loop(turns, {parameters}):\n for {'a0' if self._is_destructive else '_'} in turns: "
        exec(source + self.statement, names)
        loop: Callable[[Any], None] = names["loop"]
        return loop

    @property
    def _is_destructive(self) -> bool:
        return self.case.is_in_place and not self.backward

    def _turns(self, count: int) -> list[Any]:
        if not self._is_destructive:
            return [None] * count
        first = self.names["a0"]
        return [first.clone() for _ in range(min(count, FRESH_ELEMENTS // max(first.numel(), 16) or 1))]

    def seconds(self, budget: float) -> float:
        """The time of a call in the quickest of the batches that fit in the budget."""
        loop, count, best, batches = self._loop, 1, math.inf, 0
        end = time.perf_counter() + budget
        while True:
            turns = self._turns(count)
            start = time.perf_counter()
            loop(turns)
            stop = time.perf_counter()
            best, batches = min(best, (stop - start) / len(turns)), batches + 1
            if best > LONG_CALL_SECONDS or (stop > end and batches > 1):
                return best
            count = math.ceil(BATCH_SECONDS / best)

    def kernel_seconds(self, seconds: float) -> float | None:
        """The time that the library's own profiler finds in kernels, for a call that takes `seconds` in all."""
        turns = self._turns(min(math.ceil(10 * BATCH_SECONDS / seconds), PROFILED_CALLS))
        # The threads have been asleep since the last turn.
        if seconds < LONG_CALL_SECONDS:
            self._loop(self._turns(1))
        if self.framework.__name__ == "rushlight":
            return float(self.framework._C._kernel_time(lambda: self._loop(turns))[0]) / len(turns) or None
        # PyTorch's profiler sees operators, so this includes their checks and allocations, and its own cost.
        profiler = self.framework.profiler
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU]) as profile:
            self._loop(turns)
        microseconds: float = sum(event.self_cpu_time_total for event in profile.key_averages())
        return microseconds * 1e-6 / len(turns) or None


@functools.lru_cache(maxsize=8)
def _positions(shape: tuple[int, ...]) -> Any:
    return np.unravel_index(np.random.RandomState(0).randint(math.prod(shape), size=SAMPLE), shape)


def digest(results: list[tuple[str, Any]]) -> list[dict[str, Any]]:
    """Enough of the results for another process to compare them: a sample of each, and the mean of all of it."""
    # Of a result in thousands of pieces, evenly spaced ones stand for the rest.
    digests = []
    for dtype, array in results[:: len(results) // 16 + 1]:
        sample = (array[_positions(array.shape)] if array.size > SAMPLE else array).ravel()
        mean = complex(array.mean()) if array.size > SAMPLE else 0j
        digests.append(
            {
                "form": f"{dtype}{list(array.shape)}" + (f" among {len(results)}" if len(results) > 1 else ""),
                "sample": [sample.dtype.str, base64.b64encode(sample.tobytes()).decode()],
                "mean": [mean.real, mean.imag],
            }
        )
    return digests


class Session:
    """What a worker process holds between the requests of survey.py."""

    def __init__(self, framework: Any, timeout: float) -> None:
        self.framework, self.timeout = framework, timeout
        self.inputs = functools.lru_cache(maxsize=1)(functools.partial(Inputs, framework))
        self.call: Call
        warnings.simplefilter("ignore")
        # A collection would land in some operator's time. Those that `prepare` makes skip the library's own objects.
        gc.disable()
        gc.freeze()

    def answer(self, method: str, *arguments: Any) -> dict[str, Any]:
        # The alarm has no handler, so it ends the process even while a kernel holds the GIL.
        signal.setitimer(signal.ITIMER_REAL, self.timeout)
        try:
            return {"value": getattr(self, method)(*arguments)}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"}
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def prepare(self, case: list[Any], size: str, layout: str, direction: str, threads: int) -> dict[str, Any] | None:
        """Makes the call and runs it once. Returns None if the case has no such layout or pass."""
        with contextlib.suppress(AttributeError):
            del self.call
        gc.collect(0)
        self.framework.set_num_threads(threads)
        self.call = call = Call(self.inputs(size), Case(*case), layout, direction == "backward")
        if not call.applies:
            return None
        return {"shapes": call.shapes, "results": digest(call.results()), "seconds": call.first_seconds}

    def seconds(self, budget: float) -> float:
        return self.call.seconds(budget)

    def kernel_seconds(self, seconds: float) -> float | None:
        return self.call.kernel_seconds(seconds)
