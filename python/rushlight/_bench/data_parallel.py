"""A data-parallel training step of ResNet-50 against PyTorch's on Gloo, and a model of it on many hosts."""

from __future__ import annotations

import contextlib
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from rushlight._bench import machine, resnet
from rushlight._bench.report import Report, Row, table
from rushlight._bench.resnet import BARS, IMAGES_PER_TURN, PLAIN, TUNED, WARM_UP_STEPS
from rushlight._bench.sides import OURS, BenchmarkError, require_peer, turns
from rushlight._bench.team import Team

HOSTS = (2, 8, 64)
GIGABITS = (10, 100)
# What the model assumes: a message's latency over TCP in a data centre, and the default size of a bucket.
LATENCY_SECONDS = 50e-6
BUCKET_BYTES = 25 << 20


@dataclass
class Cost:
    """Of a step on one rank: the time without any exchange, and the size of the gradients."""

    seconds: float
    gradient_bytes: int


def name(ranks: int) -> str:
    return f"resnet50 --nproc {ranks}"


def exchange_seconds(gradient_bytes: int, hosts: int, ranks_per_host: int, gigabits: float) -> float:
    """A reduce-scatter and an all-gather of each bucket, with a host's ranks sharing its link."""
    ranks = hosts * ranks_per_host
    sent = ranks_per_host * 2 * (ranks - 1) / ranks * gradient_bytes
    messages = math.ceil(gradient_bytes / BUCKET_BYTES) * 2 * (ranks - 1)
    return sent * 8 / (gigabits * 1e9) + messages * LATENCY_SECONDS


def scaling_model(costs: dict[int, Cost], ranks_per_host: int) -> str:
    networks = [(hosts, gigabits) for gigabits in GIGABITS for hosts in HOSTS]
    rows = []
    for batch, cost in costs.items():
        waits = (exchange_seconds(cost.gradient_bytes, hosts, ranks_per_host, rate) for hosts, rate in networks)
        shares = [f"{cost.seconds / (cost.seconds + wait):.0%}" for wait in waits]
        rows.append([f"batch {batch}", f"{cost.seconds * 1e3:,.0f} ms", *shares])
    size = next(iter(costs.values())).gradient_bytes / 2**20
    return "\n".join([
        "### Scaling to more hosts: a model, not a measurement\n",
        f"Only the compute time and the gradients' {size:.1f} MiB are measured. Each host is this machine, with "
        f"{ranks_per_host} ranks that share its link. Each rank sends its gradients twice, a message takes "
        f"{LATENCY_SECONDS * 1e6:.0f} µs, none of that overlaps with computing, and no rank lags. A cell is the share "
        "of a step that goes to computing, which is the share of perfect scaling.\n",
        table(["", "Compute", *(f"{hosts} hosts, {gigabits} Gbit/s" for hosts, gigabits in networks)], rows),
    ])  # fmt: skip


def _slowest(team: Team, method: str, steps: int) -> list[float]:
    return [max(step) for step in zip(*(rank["seconds"] for rank in team.call(method, steps)), strict=True)]


def measure_batch(
    batch: int, rounds: int, ranks: int, threads: int, peer_python: str, tcmalloc: Path
) -> tuple[Row, Cost, str]:
    """The row, what the model needs, and PyTorch's version."""
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(Team(OURS, ranks, threads))
        plain = stack.enter_context(Team(PLAIN, ranks, threads, peer_python))
        tuned = stack.enter_context(Team(TUNED, ranks, threads, peer_python, {"LD_PRELOAD": str(tcmalloc)}))
        teams = [ours, plain, tuned]
        if not all(tuned.call("uses_tcmalloc")):
            raise BenchmarkError(f"{tcmalloc} could not be preloaded as tcmalloc, so PyTorch would not be tuned.")
        versions = {team: team.call("load", "rushlight" if team is ours else "torch")[0] for team in teams}
        for team in teams:
            team.call("prepare_training", str(resnet.MODEL_SOURCE), batch, threads, team is tuned)
            team.call("distribute", team.init_method, team is tuned)
        warm_ups = {team.name: team.call("train", WARM_UP_STEPS) for team in teams}
        resnet.check_losses({side: sum(x["losses"][0] for x in each) for side, each in warm_ups.items()}, batch)

        steps = max(1, IMAGES_PER_TURN // batch)
        seconds: dict[str, list[float]] = {team.name: [] for team in teams}
        for team in turns(teams, rounds):
            seconds[team.name] += _slowest(team, "train", steps)
        row = Row(f"batch {batch}", {side: statistics.median(samples) for side, samples in seconds.items()}, BARS)
        alone = statistics.median(_slowest(ours, "train_alone", max(steps, min(rounds, 3))))
        return row, Cost(alone, ours.call("gradient_bytes")[0]), versions[plain]


def measure(
    rounds: int, threads: int, peer_python: str, batches: list[int], tcmalloc: Path | None, ranks: int
) -> Report:
    """The ranks share out the `threads`."""
    prefixes = require_peer(peer_python)
    tcmalloc = tcmalloc.absolute() if tcmalloc else resnet.find_tcmalloc(prefixes)
    conditions, each = machine.conditions(threads), max(1, threads // ranks)
    conditions["Ranks"] = f"{ranks} on this machine, each with {each} of the threads"
    rows, costs = [], {}
    for batch in dict.fromkeys(batches):
        print(f"Measuring batch {batch}", file=sys.stderr, flush=True)
        row, costs[batch], conditions["PyTorch"] = measure_batch(batch, rounds, ranks, each, peer_python, tcmalloc)
        rows.append(row)
    method = (
        "One float32 training step of ResNet-50 under `DistributedDataParallel`, with this batch on each rank. PyTorch "
        "uses Gloo. Tuned, it has `channels_last`, `gradient_as_bucket_view`, `static_graph`, and tcmalloc preloaded. "
        f"Times are the slowest rank's, and medians over {rounds} rounds in which the sides take turns."
    )
    return Report(name(ranks), method, conditions, rows, scaling_model(costs, ranks))
