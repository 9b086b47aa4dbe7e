"""Trains a small residual network on Fashion-MNIST. With `import torch` in its place, this is a PyTorch program."""

from __future__ import annotations

import argparse
import math
import sys
import time
from pathlib import Path

import fashion_mnist_data
import numpy as np
from tqdm import tqdm

import rushlight as torch
from rushlight import nn

BATCH = 128
PEAK_LEARNING_RATE = 0.005
WARM_UP = 0.2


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


def to_tensors(images: np.ndarray, labels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(images[:, None] / np.float32(255)), torch.from_numpy(labels.astype(np.int64))


def learning_rate(progress: float) -> float:
    """Rises in a straight line, and falls in one to zero as `progress` goes from 0 to 1."""
    return PEAK_LEARNING_RATE * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


@torch.no_grad()
def accuracy(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    network.eval()
    guesses = torch.cat([network(batch).argmax(1) for batch in images.split(BATCH)])
    return (guesses == labels).sum().item() / len(labels)


def train(data: list[np.ndarray], epochs: int) -> float:
    """Returns the accuracy on the test images after the last epoch."""
    images, labels = to_tensors(*data[:2])
    test_set = to_tensors(*data[2:])
    network = make_network()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    steps = math.ceil(len(images) / BATCH)
    for epoch in range(epochs):
        network.train()
        with tqdm(torch.randperm(len(images)).split(BATCH), f"Epoch {epoch + 1}/{epochs}", unit="batch") as batches:
            for step, chosen in enumerate(batches, epoch * steps):
                for group in optimizer.param_groups:
                    group["lr"] = learning_rate((step + 0.5) / (epochs * steps))
                loss = nn.functional.cross_entropy(network(images[chosen]), labels[chosen])
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                batches.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        score = accuracy(network, *test_set)
        print(f"Test accuracy: {score:.2%}", flush=True)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    parser.add_argument("--data", type=Path, help="a folder with the four .gz files (default: find or fetch them)")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, but is {options.epochs}")

    try:
        data = fashion_mnist_data.load(options.data)
    except OSError as error:
        sys.exit(f"error: {error}")
    print(fashion_mnist_data.CREDIT, flush=True)
    torch.manual_seed(options.seed)
    start = time.perf_counter()
    score = train(data, options.epochs)
    print(f"Reached {score:.2%} in {time.perf_counter() - start:.0f} s on {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
