"""The `rushlight` command, which is also `python -m rushlight`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import rushlight
from rushlight import _alias, _im2rec, _profile_command
from rushlight._autoprof import command as autoprof
from rushlight._bench import (
    bfloat16,
    chart,
    data,
    data_parallel,
    fusion,
    gpt,
    gpu,
    inference,
    large,
    machine,
    recurrent,
    report,
    resnet,
    scaling,
    small,
    startup,
    training,
)
from rushlight._bench.sides import BenchmarkError


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, but got {text!r}")
    return int(text)


def _fraction(text: str) -> float:
    try:
        if 0 <= float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 up to 1, but got {text!r}")


def _add_benchmark_options(parser: argparse.ArgumentParser, rounds: int) -> None:
    add = parser.add_argument
    add(
        "--rounds", type=_positive, default=rounds, metavar="N", help="turns that each side gets (default: %(default)s)"
    )
    add("--threads", type=_positive, metavar="N", help="threads for every side (default: Rushlight's own count)")
    add("--peer-python", default=sys.executable, metavar="PATH", help="a Python that has PyTorch (default: this one)")
    add("--markdown", type=Path, metavar="PATH", help="write the report here as Markdown")
    add("--json", type=Path, metavar="PATH", help="write the report here as JSON")
    add("--compare", type=Path, metavar="PATH", help="exit with 1 on a regression from this earlier JSON report")
    add(
        "--tolerance",
        type=_fraction,
        default=0.1,
        metavar="FRACTION",
        help="how far a ratio may fall, or memory rise, before it is a regression (default: %(default)s)",
    )


def _add_resnet_options(parser: argparse.ArgumentParser, batches: list[int]) -> None:
    usual = f"default: {' '.join(map(str, batches))}"
    parser.add_argument("--batches", type=_positive, nargs="+", default=batches, metavar="N", help=usual)
    parser.add_argument("--tcmalloc", type=Path, metavar="PATH", help="the library for tuned PyTorch to preload")


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names = [workload.key for workload in training.workloads()]
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=f"some of {', '.join(names)}")
    add("--no-torch-compile", action="store_true", help="leave out torch.compile, which takes minutes for each model")
    add("--max-isa", choices=training.ISA_CAPS, help="cap the instruction set of every side")
    add("--libraries", type=Path, metavar="PATH", help="a further folder to search for timm and torchvision")
    add("--tcmalloc", type=Path, metavar="PATH", help="the library for tuned PyTorch to preload")
    add("--chart", type=Path, metavar="PATH", help="draw the ratios and their bars here, as SVG")
    _add_benchmark_options(parser, rounds=5)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rushlight", description="Runs programs on Rushlight, and measures it.")
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser(
        "run",
        help="run a PyTorch program on Rushlight",
        usage="rushlight run [--nproc N] [--hosts LIST] [--mpiexec COMMAND] (SCRIPT | -m MODULE | -c CODE) [ARGUMENTS]",
        description="Runs Python with these arguments, and with `torch` as another name of `rushlight`.",
    )
    running.add_argument("program", metavar="SCRIPT", help="the program; what follows it is passed on as it is")
    running.add_argument("--nproc", type=_positive, metavar="N", help="start N ranks on each host, through MPI")
    running.add_argument(
        "--hosts", metavar="LIST", help="machines, as in a,b or with counts a:4,b:2 (default: this one)"
    )
    running.add_argument("--mpiexec", metavar="COMMAND", help="the mpiexec to use, with any options of its own")
    info = commands.add_parser("info", help="show the version, processor, threads and libraries")
    places = info.add_mutually_exclusive_group()
    for flag, place, what in (
        ("--cmake-dir", "cmake", "the folder that find_package(rushlight) needs"),
        ("--include-dir", "include", "the folder of the C and C++ headers"),
        ("--library", "_libs/librushlight.so", "the path of the shared library"),
    ):
        places.add_argument(flag, dest="place", action="store_const", const=place, help=f"show only {what}")
    _im2rec.add_options(commands.add_parser("im2rec", help="pack images into a RecordIO file"), _positive)
    autoprof.add_options(commands.add_parser("autoprof", help="time operators beside PyTorch's"), _positive, _fraction)
    profiling = commands.add_parser("profile", help="show where a program's time and memory go")
    _profile_command.add_options(profiling, _positive)
    bench = commands.add_parser("bench", help="measure against PyTorch and NumPy")
    benchmarks = bench.add_subparsers(dest="benchmark", required=True)

    _add_training_options(benchmarks.add_parser("training", help="steps of many models, against PyTorch at its best"))
    stepping = benchmarks.add_parser("resnet50", help="a training step, against PyTorch as written and tuned")
    _add_resnet_options(stepping, [16, 8, 4, 2, 1])
    stepping.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: %(default)s")
    stepping.add_argument("--nproc", type=_positive, metavar="N", help="train on N ranks, which share out the threads")
    _add_benchmark_options(stepping, rounds=5)
    inferring = benchmarks.add_parser("inference", help="compiled ResNet-50, against tuned PyTorch and ONNX Runtime")
    _add_resnet_options(inferring, [1, 16])
    _add_benchmark_options(inferring, rounds=5)
    _add_benchmark_options(
        benchmarks.add_parser("recurrent", help="LSTM and GRU training steps, against PyTorch"), rounds=5
    )
    _add_benchmark_options(benchmarks.add_parser("gpt", help="a small GPT's training step, against PyTorch"), rounds=5)
    _add_benchmark_options(
        benchmarks.add_parser("bfloat16", help="ResNet-50 and GPT steps under autocast, against PyTorch"), rounds=2
    )
    _add_benchmark_options(
        benchmarks.add_parser("scaling", help="time and memory at ten times the batch or the sequence"), rounds=5
    )
    loading = benchmarks.add_parser("data", help="loading JPEGs with a worker for each thread, against torchvision")
    loading.add_argument("--libraries", type=Path, metavar="PATH", help="a further folder to search for torchvision")
    _add_benchmark_options(loading, rounds=5)
    _add_benchmark_options(benchmarks.add_parser("small", help="operations on 4x4 tensors, against NumPy"), rounds=7)
    _add_benchmark_options(
        benchmarks.add_parser("large", help="operations on millions of elements, against PyTorch"), rounds=5
    )
    _add_benchmark_options(
        benchmarks.add_parser("fusion", help="compiled chains of operators, against eager mode"), rounds=5
    )
    _add_benchmark_options(benchmarks.add_parser("import", help="the time to import, against PyTorch's"), rounds=5)
    return parser


def _measure(options: argparse.Namespace) -> report.Report:
    common = (options.rounds, options.threads or rushlight.get_num_threads(), options.peer_python)
    if options.benchmark == "resnet50" and options.nproc:
        if options.device != "cpu":
            raise BenchmarkError("--nproc measures ranks on the CPU, and cannot be combined with --device.")
        return data_parallel.measure(*common, options.batches, options.tcmalloc, options.nproc)
    if options.benchmark == "resnet50" and options.device == "cuda":
        return gpu.measure(*common, options.batches)
    if options.benchmark == "resnet50":
        return resnet.measure(*common, options.batches, options.tcmalloc)
    if options.benchmark == "training":
        setting = training.Setting(*common, options.tcmalloc, options.libraries, options.max_isa)
        return training.measure(setting, options.only, tries_compiling=not options.no_torch_compile)
    if options.benchmark == "inference":
        return inference.measure(*common, options.batches, options.tcmalloc)
    if options.benchmark == "data":
        return data.measure(*common, options.libraries)
    measures = {
        "recurrent": recurrent.measure,
        "gpt": gpt.measure,
        "bfloat16": bfloat16.measure,
        "scaling": scaling.measure,
        "small": small.measure,
        "large": large.measure,
        "fusion": fusion.measure,
        "import": startup.measure,
    }
    return measures[options.benchmark](*common)


def _bench(options: argparse.Namespace) -> int:
    # A wrong path should show before the minutes of measuring, not after them.
    name = data_parallel.name(options.nproc) if getattr(options, "nproc", None) else options.benchmark
    earlier = report.load(options.compare, name) if options.compare else None
    picture = getattr(options, "chart", None)
    for path in filter(None, (options.markdown, options.json, picture)):
        path.parent.mkdir(parents=True, exist_ok=True)

    measured = _measure(options)
    text = report.to_markdown(measured)
    changes = report.compare(earlier, measured, options.tolerance) if earlier else []
    if earlier:
        text += "\n" + report.comparison_to_markdown(earlier, measured, changes)
    print(text, end="")
    if options.markdown:
        options.markdown.write_text(text)
    if options.json:
        options.json.write_text(report.to_json(measured))
    if picture:
        picture.write_text(chart.to_svg(measured))
    if earlier and not changes:
        raise BenchmarkError(f"{options.compare} has none of this run's rows, so nothing was compared.")
    return int(any(change.regressed for change in changes))


def _run(arguments: Sequence[str]) -> int:
    ours = 0
    while ours < len(arguments) and arguments[ours].partition("=")[0] in ("--nproc", "--hosts", "--mpiexec"):
        ours += 1 if "=" in arguments[ours] else 2
    if ours == 0:
        _alias.run(arguments)
    from rushlight.distributed import _launch

    options = _parser().parse_args(["run", *arguments[:ours], *(["SCRIPT"] if arguments[ours:] else [])])
    try:
        _launch.run(options, arguments[ours:])
    except (RuntimeError, ValueError, OSError) as error:
        print(f"rushlight: error: {error}", file=sys.stderr)
        return 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command. The status is 0 for success, 1 for a regression and 2 for an error."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # Before parsing, as argparse would take the program's options for its own.
    if len(arguments) > 1 and arguments[0] == "run" and arguments[1] not in ("-h", "--help"):
        return _run(arguments[1:])
    if len(arguments) > 1 and arguments[0] == "bench" and arguments[1].startswith("--device"):
        arguments = ["bench", "resnet50", *arguments[1:]]
    options = _parser().parse_args(arguments)
    if options.command == "profile":
        return _profile_command.run(options)
    if options.command == "info" and options.place:
        print(Path(__file__).absolute().parent / options.place)
        return 0
    if options.command == "info":
        for name, value in machine.describe().items():
            print(f"{name + ':':<17}{value}")
        return 0
    try:
        return {"im2rec": _im2rec.run, "autoprof": autoprof.run, "bench": _bench}[options.command](options)
    except (BenchmarkError, ValueError, OSError) as error:
        print(f"rushlight: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
