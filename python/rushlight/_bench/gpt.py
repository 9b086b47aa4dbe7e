"""A training step of a small GPT, against PyTorch."""

from __future__ import annotations

from pathlib import Path

from rushlight._bench import steps
from rushlight._bench.report import Report

MODEL_SOURCE = Path(__file__).with_name("gpt_model.py")
# The vocabulary, the length, the width, the heads, the layers and the batch.
SHAPES = [(65, 64, 128, 4, 4, 12), (8192, 256, 256, 4, 4, 4)]

SETUP = steps.setup_for("""
*settings, batch = shape
model = build_model(source, "GPT", settings, random, gain=0.1)
optimizer = lib.optim.AdamW(model.parameters(), lr=3e-4)
texts = [lib.from_numpy(random.integers(shape[0], size=(batch, shape[1] + 1))) for _ in range(64)]
batches = [(text[:, :-1], text[:, 1:]) for text in texts]
loss_of = lambda logits, targets: lib.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
""")


def step(shape: tuple[int, ...], is_mixed: bool) -> steps.Step:
    vocabulary, length, width, _, layers, batch = shape
    name = f"GPT of {layers}x{width}, vocabulary {vocabulary}, batch {batch} of {length} tokens"
    return steps.Step(name, SETUP, {"source": str(MODEL_SOURCE), "shape": shape, "is_mixed": is_mixed})


def measure(rounds: int, threads: int, peer_python: str) -> Report:
    what = (
        "One float32 training step of a GPT with pre-norm blocks, causal attention and tied embeddings: forward, "
        "cross-entropy, backward, AdamW, clearing the gradients."
    )
    return steps.measure("gpt", what, [step(shape, is_mixed=False) for shape in SHAPES], rounds, threads, peer_python)
