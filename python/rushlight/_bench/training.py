"""Training steps of many models against PyTorch at its best: tuned, and under torch.compile where that is faster."""

from __future__ import annotations

import contextlib
import math
import statistics
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from rushlight._bench import classifiers, gpt, machine, recurrent
from rushlight._bench.report import Report, Row, duration
from rushlight._bench.resnet import TUNED, check_preloaded, find_tcmalloc
from rushlight._bench.sides import OURS, BenchmarkError, Side, require_peer, turns
from rushlight._bench.steps import Step

OURS_COMPILED, EAGER, COMPILED = "Rushlight compiled", "PyTorch eager", "torch.compile"
TIMM_MODELS = (
    "resnet18",
    "resnext50_32x4d",
    "vgg16_bn",
    "densenet121",
    "inception_v3",
    "mobilenetv3_large_100",
    "efficientnet_b0",
    "convnext_tiny",
    "vit_small_patch16_224",
    "deit_tiny_patch16_224",
)
ISA_CAPS = {
    "AVX2": {
        "RUSHLIGHT_MAX_ISA": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    }
}
# Long enough that few of a turn's steps start on caches that another side has filled.
TURN_SECONDS = 0.4
# Warming up adds a second at most, so a first step that is this long stands for all of them.
SLOW_SECONDS = 15
# The second and third steps still take new memory from the system, which shows in a step that is shorter than this.
BRIEF_SECONDS = 1.5


@dataclass
class Workload:
    key: str
    step: Step
    bar: float
    needs_timm: bool = False
    # The bars of a second row, with Rushlight compiled: for speed, and for memory.
    compiled_bars: tuple[float, float] | None = None


def workloads() -> list[Workload]:
    mixed = classifiers.resnet50(16, is_mixed=True)
    return [
        # A process serves one workload after another, so only the first has a peak of memory that is its own.
        Workload("resnet50-16", classifiers.resnet50(16), 1.5, compiled_bars=(1.7, 0.7)),
        *(Workload(f"resnet50-{batch}", classifiers.resnet50(batch), 1.5) for batch in (8, 4, 2, 1)),
        Workload("bfloat16", replace(mixed, name=f"{mixed.name}, bfloat16"), 1.3),
        Workload("lstm", recurrent.step("LSTM", 512, 32, 35), 1.3),
        Workload("gru", recurrent.step("GRU", 512, 32, 35), 1.5),
        Workload("gpt", gpt.step((65, 256, 384, 6, 6, 4), is_mixed=False), 1.3),
        Workload("mlp", classifiers.mlp((32, 64, 64, 10), 16), 4),
        *(Workload(name, classifiers.from_timm(name, 8), 1.1, needs_timm=True) for name in TIMM_MODELS),
    ]


@dataclass
class Setting:
    rounds: int
    threads: int
    peer_python: str
    tcmalloc: Path | None
    # A further folder in which to look for timm.
    libraries: Path | None
    # A key of ISA_CAPS.
    max_isa: str | None


class Contest(contextlib.ExitStack):
    """The sides' processes, which start on first use and are kept, as importing PyTorch and timm takes seconds."""

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting
        prefixes = require_peer(setting.peer_python)
        self.tcmalloc = setting.tcmalloc.absolute() if setting.tcmalloc else find_tcmalloc(prefixes)
        self.conditions = machine.conditions(setting.threads)
        self.remarks: list[str] = []
        # In operations per second: the best that was seen, and what each row reached.
        self.peak = 0.0
        self.rates: dict[str, float] = {}
        self._sides: dict[str, Side] = {}

    def side(self, name: str) -> Side:
        if name not in self._sides:
            self._sides[name] = self._start(name)
        return self._sides[name]

    def _start(self, name: str) -> Side:
        setting = self.setting
        cap = ISA_CAPS[setting.max_isa] if setting.max_isa else {}
        if name in (OURS, OURS_COMPILED):
            side = self.enter_context(Side(name, setting.threads, settings=cap))
            side.call("load", "rushlight")
            side.call("define", "", {})
            self.conditions["Instruction set"] = side.call("evaluate", "lib._C._instruction_set()")
        else:
            variables = cap | {"LD_PRELOAD": str(self.tcmalloc)}
            side = self.enter_context(Side(name, setting.threads, setting.peer_python, variables))
            check_preloaded(side, self.tcmalloc)
            self.conditions["PyTorch"] = side.call("load", "torch")
        return side

    def remark(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self.remarks.append(text)

    def load_timm(self, name: str) -> bool:
        folders = [str(self.setting.libraries.absolute())] if self.setting.libraries else []
        if version := self.side(name).call("load_library", "timm", folders):
            self.conditions["timm"] = version
        return bool(version)

    def begin(self, name: str, workload: Workload) -> dict[str, float]:
        """Builds the model on one side, and takes its first step."""
        side = self.side(name)
        if workload.needs_timm:
            self.load_timm(name)
        if name == COMPILED:
            # PyTorch stops compiling a function that it has met in several forms.
            side.call("define", "lib.compiler.reset()", {})
        workload.step.define(side, compiles=name in (OURS_COMPILED, COMPILED), channels_last=name in (EAGER, COMPILED))
        return dict(side.call("first_step"))

    def is_slow(self, first_step: dict[str, float]) -> bool:
        return first_step["processor_seconds"] > SLOW_SECONDS * self.setting.threads

    def time(self, workload: Workload, tries_compiling: bool) -> dict[str, float]:
        """The seconds of a step, for each side that takes part."""
        step = workload.step
        names = [OURS, *([OURS_COMPILED] if workload.compiled_bars else []), EAGER]
        first = {name: self.begin(name, workload) for name in names}
        seconds = {name: first[name]["seconds"] for name in names if self.is_slow(first[name])}
        if EAGER in seconds:
            untried = ", and torch.compile is not tried" if tries_compiling else ""
            self.remark(f"{step.name}: PyTorch is so slow that only its first step is timed{untried}.")
        elif tries_compiling:
            try:
                first[COMPILED] = self.begin(COMPILED, workload)
            except BenchmarkError:
                self._sides.pop(COMPILED, None)
                self.remark(f"{step.name}: torch.compile failed, so eager PyTorch counts.")
        losses = {name: result["loss"] for name, result in first.items()}
        if not all(math.isclose(loss, losses[EAGER], rel_tol=step.tolerance) for loss in losses.values()):
            raise BenchmarkError(f"from the same weights for {step.name}, the sides' first losses differ: {losses}.")

        samples: dict[str, list[float]] = {name: [] for name in first if name not in seconds}
        if first[EAGER]["processor_seconds"] < BRIEF_SECONDS * self.setting.threads:
            for name in samples:
                self.side(name).call("evaluate", "step() + step()")
        for name in turns(list(samples), self.setting.rounds):
            samples[name].append(self.side(name).call("time_steps", TURN_SECONDS))
        return seconds | {name: statistics.median(times) for name, times in samples.items()}

    def measure(self, workload: Workload, tries_compiling: bool) -> list[Row]:
        seconds = self.time(workload, tries_compiling)
        peers = {name: seconds[name] for name in (EAGER, COMPILED) if name in seconds}
        best = min(peers, key=peers.__getitem__)

        flops = self.side(OURS).call("count_flops")
        self.peak = max(
            self.peak, *(self.side(OURS).call("evaluate", "lib._C._measure_peak_flops()") for _ in range(3))
        )

        def row(name: str, ours: str, bar: float) -> Row:
            self.rates[name] = flops / seconds[ours]
            both = " / ".join(map(duration, peers.values())) if COMPILED in peers else ""
            notes = {"Counts": "compiled" if best == COMPILED else "eager", "Eager / compiled": both}
            return Row(name, {OURS: seconds[ours], TUNED: peers[best]}, {TUNED: bar}, notes=notes)

        rows = [row(workload.step.name, OURS, workload.bar)]
        if workload.compiled_bars:
            bar, memory_bar = workload.compiled_bars
            peaks = {OURS: self.side(OURS_COMPILED).call("peak_bytes"), TUNED: self.side(best).call("peak_bytes")}
            compiled = row(f"{workload.step.name}, compiled", OURS_COMPILED, bar)
            rows.append(replace(compiled, peak_bytes=peaks, memory_bar=memory_bar))
        return rows


def measure(setting: Setting, keys: list[str], tries_compiling: bool) -> Report:
    rows = []
    with Contest(setting) as contest:
        skipped = []
        for workload in workloads():
            if workload.key not in keys:
                continue
            if workload.needs_timm and not (contest.load_timm(EAGER) and contest.load_timm(OURS)):
                skipped.append(workload.key)
                continue
            print(f"Measuring {workload.step.name}", file=sys.stderr, flush=True)
            rows += contest.measure(workload, tries_compiling)
        if skipped:
            advice = "Both sides need timm and torchvision: install them, or pass --libraries with their folder."
            if not rows:
                raise BenchmarkError(f"nothing was measured. {advice}")
            contest.remark(f"Skipped: {', '.join(skipped)}. {advice}")
    for row in rows:
        row.notes["Share of peak"] = f"{contest.rates[row.name] / contest.peak:.0%}"
    contest.conditions["Peak"] = f"{contest.peak / 1e9:.0f} GFLOP/s"
    compiling = "It runs eagerly and under `torch.compile`, and the faster counts" if tries_compiling else "It is eager"
    method = (
        "One training step, in float32 unless said: forward, loss, backward, the optimizer (AdamW for the GPT and the "
        "MLP, and otherwise SGD with momentum), clearing the gradients. Tuned PyTorch has tcmalloc preloaded, and "
        f"`channels_last` for images. {compiling}. After warming up, times are medians over {setting.rounds} "
        "rounds in which the sides take turns. The share of the peak is Rushlight's floating-point operations per "
        "second, over those of a loop of multiply-adds on all threads. Convolutions count as direct ones, so with "
        "Winograd's method it can pass 100%."
    )
    return Report("training", method, contest.conditions, rows, "".join(f"{text}\n" for text in contest.remarks))
