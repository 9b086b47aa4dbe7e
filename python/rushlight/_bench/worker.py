"""One side of a benchmark, in a process of its own.

It is run by path, possibly by a Python that has only PyTorch, so it imports nothing of Rushlight unless asked. Each
line of its input is a JSON list of a method's name and arguments; each line of its output is the result. The
ranks of a side that has several exchange those lines through the socket that their argument names.
"""

from __future__ import annotations

import gc
import importlib
import importlib.util
import itertools
import json
import math
import os
import socket
import statistics
import sys
import time
import timeit
import types
import warnings
from pathlib import Path
from typing import Any

CLASSES = 1000
# Small, and with new labels for each step, so that the loss can't reach zero and fill the gradients with denormals.
LEARNING_RATE = 0.001


class Worker:
    def survey(self, *further: str) -> dict[str, Any]:
        """What this Python has, found without importing any of it."""
        missing = [name for name in ("torch", "numpy", *further) if importlib.util.find_spec(name) is None]
        return {"missing": missing, "prefixes": [sys.prefix, sys.base_prefix]}

    def load(self, name: str) -> str:
        """Imports the framework, and returns its version."""
        self.framework: Any = importlib.import_module(name)
        return str(self.framework.__version__)

    def uses_tcmalloc(self) -> bool:
        return "tcmalloc" in Path("/proc/self/maps").read_text()

    def peak_bytes(self) -> int:
        # Unlike ru_maxrss, this count starts anew at exec, and so holds nothing of the parent's.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024

    def build_model(self, source: str, name: str, arguments: list[int], random: Any, gain: float = 2) -> Any:
        """Calls `name` from the file `source`, and gives the model weights as `draw_weights` does."""
        sys.modules["rushlight"] = self.framework
        # torch.compile finds a function's globals through the name of its module.
        module = sys.modules["benchmark_model"] = types.ModuleType("benchmark_model")
        exec(compile(Path(source).read_text(), source, "exec"), vars(module))
        return self.draw_weights(getattr(module, name)(*arguments), random, gain)

    def draw_weights(self, model: Any, random: Any, gain: float) -> Any:
        """Gives the model weights that are the same on every side, and whose variance is `gain` over their fan-in."""
        framework = self.framework
        with framework.no_grad():
            for role, parameter in model.named_parameters():
                if parameter.dim() > 1:
                    values = random.standard_normal(tuple(parameter.shape), dtype="float32")
                    parameter.copy_(framework.from_numpy(values * math.sqrt(gain / values[0].size)))
                else:
                    parameter.fill_(0 if role.endswith("bias") else 1)
        return model

    def load_library(self, name: str, folders: list[str]) -> str | None:
        """Imports torchvision or a library on it, also from these folders. Returns its version, if it is there."""
        sys.path += folders
        vision = importlib.util.find_spec("torchvision")
        if not vision or not importlib.util.find_spec(name):
            return None
        warnings.filterwarnings("ignore", module="torchvision.io")
        if self.framework.__name__ == "rushlight":
            self.framework.alias_torch()
        elif "torchvision" not in sys.modules:
            try:
                self.framework.ops.load_library(Path(str(vision.origin)).with_name("_C.so"))
            except OSError:
                # Built for another PyTorch. Nothing here needs that library, but torchvision's import needs this name.
                signature = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
                self.framework.library.define("torchvision::nms", signature)
        return str(importlib.import_module(name).__version__)

    def prepare_training(self, source: str, batch: int, threads: int, channels_last: bool) -> None:
        """Builds ResNet-50 from the file `source`, with weights and data that are the same on every side."""
        import numpy as np

        framework = self.framework
        framework.set_num_threads(threads)
        self.random = np.random.default_rng(0)
        self.model = self.build_model(source, "resnet50", [], self.random)
        self.images = framework.from_numpy(self.random.standard_normal((batch, 3, 224, 224), dtype=np.float32)).clone()
        if channels_last:
            self.model = self.model.to(memory_format=framework.channels_last)
            self.images = self.images.contiguous(memory_format=framework.channels_last)
        self.optimizer = framework.optim.SGD(self.model.parameters(), lr=LEARNING_RATE, momentum=0.9)

    def train(self, steps: int) -> dict[str, list[float]]:
        seconds, losses = [], []
        for _ in range(steps):
            labels = self.framework.from_numpy(self.random.integers(CLASSES, size=len(self.images)))
            start = time.perf_counter()
            loss = self.framework.nn.functional.cross_entropy(self.model(self.images), labels)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            seconds.append(time.perf_counter() - start)
            losses.append(loss.item())
        return {"seconds": seconds, "losses": losses}

    def distribute(self, init_method: str | None, tuned: bool) -> None:
        """Joins the other ranks, after `prepare_training`, and takes data of its own."""
        import numpy as np

        framework, rank, ranks = self.framework, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        framework.distributed.init_process_group("gloo", init_method, rank=rank, world_size=ranks)
        self.random = np.random.default_rng(rank)
        self.images.copy_(framework.from_numpy(self.random.standard_normal(tuple(self.images.shape), dtype="float32")))
        options = {"gradient_as_bucket_view": True, "static_graph": True} if tuned else {}
        self.model = framework.nn.parallel.DistributedDataParallel(self.model, **options)

    def train_alone(self, steps: int) -> dict[str, list[float]]:
        with self.model.no_sync():
            return self.train(steps)

    def gradient_bytes(self) -> int:
        return sum(parameter.nbytes for parameter in self.model.parameters())

    def time_statement(self, setup: str, statement: str, calls: int) -> float:
        """The seconds that one run of the statement takes. It knows the framework as `lib`."""
        timer = timeit.Timer(statement, setup, globals={"lib": self.framework})
        timer.timeit(calls // 10)
        return timer.timeit(calls) / calls

    def define(self, setup: str, names: dict[str, Any]) -> None:
        """Runs the setup for the calls below. It knows these names, the framework as `lib`, and how to make models."""
        given = {"lib": self.framework, "build_model": self.build_model, "draw_weights": self.draw_weights}
        self.names: dict[str, Any] = names | given
        # The last setup's functions and names refer to each other, and hold its model.
        gc.collect()
        exec(setup, self.names)

    def evaluate(self, expression: str) -> Any:
        """The value of an expression in the names that `define` made."""
        return eval(expression, self.names)

    def time_best_call(self, statement: str, calls: int) -> float:
        """The seconds of the quickest run of the statement, after one that wakes the threads and fills the caches."""
        return min(timeit.repeat(statement, number=1, repeat=calls + 1, globals=self.names)[1:])

    def first_step(self) -> dict[str, float]:
        """Runs the `step` that `define` made, once."""
        start, used = time.perf_counter(), time.process_time()
        loss = self.names["step"]()
        return {"loss": loss, "seconds": time.perf_counter() - start, "processor_seconds": time.process_time() - used}

    def count_flops(self) -> float:
        """The floating-point operations of a step by the plain methods, as Rushlight's profiler counts them."""
        with self.framework.profiler.profile(with_flops=True) as recorded:
            self.names["step"]()
        return float(sum(event.flops for event in recorded.events()))

    def count_step_bytes(self) -> int:
        """The most that a step takes from Rushlight's allocator, beyond what was in use before it."""
        extension = self.framework._C
        extension._reset_memory_peak()
        before = extension._memory_stats()["in_use"]
        self.names["step"]()
        return int(extension._memory_stats()["peak_in_use"] - before)

    def time_steps(self, duration: float) -> float:
        """The median seconds of a step, over as many as start within the duration."""
        step, times = self.names["step"], [time.perf_counter()]
        while times[-1] - times[0] < duration:
            step()
            times.append(time.perf_counter())
        return statistics.median(end - start for start, end in itertools.pairwise(times))


def main() -> None:
    # Whatever a library prints goes to the error stream, clear of the answers.
    calls, answers = sys.stdin, os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if len(sys.argv) > 1:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(sys.argv[1])
        calls, answers = connection.makefile("r"), connection.makefile("w")
    worker = Worker()
    for line in calls:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
