"""Trains a small residual network on Fashion-MNIST, and saves a picture of its curves and of some predictions."""

from __future__ import annotations

import argparse
import os
import sys
import time
from pathlib import Path

import fashion_mnist_data
from matplotlib.figure import Figure, SubFigure

import rushlight as torch
from rushlight import distributed, nn
from rushlight.metrics import Accuracy
from rushlight.training import Handler, Logger, ProgressBar, Run
from rushlight.utils.data import DataLoader, Dataset, DistributedSampler

BATCH = 128
PEAK_LEARNING_RATE = 0.005
WARM_UP = 0.2
PICTURE = fashion_mnist_data.CHECKOUT / "build/fashion_mnist.png"


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3)
        )
        self.shortcut = convolution(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.branch(x) + self.shortcut(x))


def make_network() -> nn.Sequential:
    return nn.Sequential(
        convolution(1, 16, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        ResidualBlock(16, 32, stride=1),
        ResidualBlock(32, 64, stride=2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 10),
    )


def schedule(progress: float) -> float:
    """Rises in a straight line to 1, and falls in one to 0 as `progress` goes from 0 to 1."""
    return max(min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)), 0)


class Curves(Handler):
    """Keeps the loss of each step, and the results of each epoch."""

    def on_start(self, run: Run) -> None:
        self.losses, self.history = [], run.history

    def on_batch_end(self, run: Run) -> None:
        self.losses.append(run.loss)


def loader(dataset: Dataset, shuffle: bool) -> DataLoader:
    """Ranks share out each batch."""
    if not distributed.is_initialized():
        return DataLoader(dataset, BATCH, shuffle)
    sampler = DistributedSampler(dataset, shuffle=shuffle, seed=torch.initial_seed())
    return DataLoader(dataset, max(BATCH // distributed.get_world_size(), 1), sampler=sampler)


def train(train_set: Dataset, test_set: Dataset, epochs: int, device: str = "cpu") -> tuple[nn.Module, Curves]:
    network, curves = make_network().to(device), Curves()
    batches = loader(train_set, shuffle=True)
    optimizer = torch.optim.AdamW(network.parameters(), PEAK_LEARNING_RATE, weight_decay=0.05)
    steps = epochs * len(batches)
    torch.fit(
        nn.parallel.DistributedDataParallel(network) if distributed.is_initialized() else network,
        batches,
        optimizer,
        nn.functional.cross_entropy,
        epochs=epochs,
        validation=loader(test_set, shuffle=False),
        metrics={"accuracy": Accuracy()},
        scheduler=torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: schedule((step + 0.5) / steps)),
        schedule_every="step",
        handlers=[ProgressBar(), Logger(), curves],
    )
    return network, curves


def draw_curves(panel: SubFigure, curves: Curves) -> None:
    loss, accuracy = panel.subplots(2, sharex=True)
    epochs = [results["epoch"] for results in curves.history]
    steps = torch.linspace(0, len(epochs), len(curves.losses)).tolist()
    loss.plot(steps, curves.losses, linewidth=0.5, alpha=0.3, label="each batch")
    for prefix, name, color in ("", "training", "C0"), ("val_", "test", "C1"):
        loss.plot(epochs, [results[prefix + "loss"] for results in curves.history], f"o-{color}", label=name)
        accuracy.plot(epochs, [100 * results[prefix + "accuracy"] for results in curves.history], f"o-{color}")
    loss.set(ylabel="Loss", ylim=(0, 1))
    accuracy.set(ylabel="Accuracy (%)", xlabel="Epoch")
    loss.legend()


@torch.no_grad()
def draw_predictions(panel: SubFigure, network: nn.Module, test_set: Dataset) -> None:
    grid = panel.subplots(4, 6).flatten()
    images, labels = next(iter(DataLoader(test_set, len(grid))))
    confidences, guesses = network.eval()(images).softmax(1).max(1)
    names = fashion_mnist_data.FashionMNIST.classes
    for axes, image, label, guess, confidence in zip(grid, images, labels, guesses, confidences, strict=False):
        axes.imshow(image[0].numpy(), cmap="gray_r")
        title = f"{names[guess]} {confidence.item():.0%}" + ("" if guess == label else f"\nis: {names[label]}")
        axes.set_title(title, fontsize=9, color="black" if guess == label else "C3")
        axes.set_axis_off()


def save_picture(path: Path, network: nn.Module, curves: Curves, test_set: Dataset) -> None:
    figure = Figure(figsize=(13, 6), layout="constrained")
    figure.suptitle(
        f"Fashion-MNIST: {curves.history[-1]['val_accuracy']:.1%} of the test images are classified rightly"
    )
    left, right = figure.subfigures(1, 2, width_ratios=(2, 3))
    draw_curves(left, curves)
    draw_predictions(right, network, test_set)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: %(default)s)")
    parser.add_argument("--data", type=Path, help="a folder with the four .gz files (default: find or fetch them)")
    parser.add_argument("--picture", type=Path, default=PICTURE, help="default: %(default)s")
    parser.add_argument("--nproc", type=int, default=1, help="ranks that train together (default: %(default)s)")
    options = parser.parse_args()
    for name in ("epochs", "nproc"):
        if (value := getattr(options, name)) < 1:
            parser.error(f"--{name} must be at least 1, but is {value}")
    if "WORLD_SIZE" in os.environ:
        distributed.init_process_group()
    elif options.nproc > 1:
        os.execv(sys.executable, [sys.executable, "-m", "rushlight", "run", "--nproc", str(options.nproc), *sys.argv])
    rank, ranks = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    if ranks > 1 and options.device == "cuda":
        torch.cuda.set_device(distributed.get_node_local_rank())

    try:
        options.picture.parent.mkdir(parents=True, exist_ok=True)
        # One at a time, since the first on each host may have to fetch the files.
        for turn in range(ranks):
            if turn == rank:
                train_set, test_set = fashion_mnist_data.load(options.data)
            if ranks > 1:
                distributed.barrier()
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    if rank == 0:
        print(fashion_mnist_data.CREDIT, flush=True)
    torch.manual_seed(options.seed)
    start = time.perf_counter()
    network, curves = train(train_set, test_set, options.epochs, options.device)
    if rank != 0:
        return
    alone = f"{torch.get_num_threads()} threads" if options.device == "cpu" else options.device
    workers = alone if ranks == 1 else f"{ranks} ranks"
    score = curves.history[-1]["val_accuracy"]
    print(f"Reached {score:.2%} in {time.perf_counter() - start:.0f} s on {workers}.")
    save_picture(options.picture, network.cpu(), curves, test_set)
    print(f"The curves and some predictions are in {options.picture}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
