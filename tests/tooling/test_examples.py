"""The examples, on the real data and the real pretrained weights, which are fetched on first use."""

import contextlib
import gzip
import hashlib
import importlib.metadata
import os
import runpy
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import classify_photo
import fashion_mnist
import fashion_mnist_data
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

import rushlight
from rushlight._bench import resnet, sides
from rushlight.utils.data import Subset

CAT = Path(importlib.metadata.distribution("scikit-image").locate_file("skimage/data/chelsea.png"))
LABELS = "t10k-labels-idx1-ubyte.gz"


@pytest.fixture(scope="module")
def data():
    return fashion_mnist_data.load()


@pytest.fixture(scope="module")
def data_folder(data):
    installed = fashion_mnist_data.DEBIAN_FOLDER
    return installed if installed.exists() else fashion_mnist_data.DOWNLOADS


def test_the_data_is_as_published(data):
    shapes = [tensor.shape for part in data for tensor in (part.data, part.targets)]
    assert shapes == [(60000, 28, 28), (60000,), (10000, 28, 28), (10000,)]
    assert data[0].targets.bincount().tolist() == [6000] * 10


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda packed: packed[:-20], "is damaged"),
        (lambda packed: b"<html>", "is damaged"),
        (lambda packed: gzip.compress(gzip.decompress(packed)[:-1] + b"\xff"), "has the checksum"),
    ],
)
def test_damaged_data_is_refused(data_folder, tmp_path, damage, message):
    shutil.copy(data_folder / "t10k-images-idx3-ubyte.gz", tmp_path)
    (tmp_path / LABELS).write_bytes(damage((data_folder / LABELS).read_bytes()))
    with pytest.raises(RuntimeError, match=message):
        fashion_mnist_data.read(tmp_path, train=False)


def test_upstream_stands_in_for_debian(data, data_folder, tmp_path, monkeypatch):
    def no_debian(folder):
        raise OSError("this system has no apt-get")

    monkeypatch.setattr(fashion_mnist_data, "DEBIAN_FOLDER", tmp_path / "absent")
    monkeypatch.setattr(fashion_mnist_data, "DOWNLOADS", tmp_path / "downloads")
    monkeypatch.setattr(fashion_mnist_data, "fetch_from_debian", no_debian)
    # Debian has compressed the files anew.
    digests = [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in data_folder.glob("*.gz")]
    monkeypatch.setattr(fashion_mnist_data.FashionMNIST, "resources", digests)
    monkeypatch.setattr(fashion_mnist_data.FashionMNIST, "mirrors", [f"{(tmp_path / 'upstream').as_uri()}/"])
    with pytest.raises(OSError, match=r"(?s)no sound copy.*no apt-get"):
        fashion_mnist_data.load()
    shutil.copytree(data_folder, tmp_path / "upstream")
    np.testing.assert_array_equal(fashion_mnist_data.load()[1].targets.numpy(), data[1].targets.numpy())


def test_the_demo_learns_from_a_twelfth_of_the_data_and_survives_int8(data, tmp_path):
    rushlight.manual_seed(0)
    network, curves = fashion_mnist.train(Subset(data[0], range(5000)), Subset(data[1], range(1000)), epochs=1)
    assert curves.history[-1]["val_accuracy"] > 0.7
    fashion_mnist.save_picture(tmp_path / "picture.png", network, curves, data[1])
    with Image.open(tmp_path / "picture.png") as picture:
        assert picture.size == (1300, 600)

    images, labels = next(iter(rushlight.utils.data.DataLoader(data[1], 4000)))
    right = (network.eval()(images).argmax(1) == labels).sum()
    for method in ("minmax", "entropy"):
        quantized = rushlight.quantization.quantize(network, images[:256], method=method)
        assert right - (quantized(images).argmax(1) == labels).sum() < 0.005 * len(labels), method


def test_ctrl_c_stops_the_demo(data_folder):
    command = [sys.executable, fashion_mnist.__file__, "--data", data_folder]
    # The progress bar shows only on a terminal.
    screen, terminal = (open(end, "r+b", buffering=0) for end in os.openpty())
    termios.tcsetwinsize(terminal, (24, 120))
    with (
        screen,
        subprocess.Popen(
            command,
            env=sides.environment(threads=2, ours=True),
            stderr=terminal,
            # A process started in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as demo,
    ):
        terminal.close()
        shown, is_interrupted = b"", False
        # Reading fails once the demo has ended.
        with contextlib.suppress(OSError):
            while more := screen.read(4096):
                shown += more
                if b"loss=" in shown and not is_interrupted:
                    demo.send_signal(signal.SIGINT)
                    is_interrupted = True
    assert demo.returncode == 130, shown.decode()
    assert b"Stopped." in shown and b"Traceback" not in shown


def test_pretrained_logits_are_pytorchs(monkeypatch):
    with Image.open(CAT) as photo:
        batch = classify_photo.preprocess(photo)
    batch = np.concatenate([batch, np.random.default_rng(0).standard_normal(batch.shape, dtype=np.float32)])
    with rushlight.no_grad():
        ours = classify_photo.load_model()(rushlight.from_numpy(batch)).numpy()

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rushlight", torch)
        oracle = runpy.run_path(str(resnet.MODEL_SOURCE))["resnet50"]().eval()
    assert isinstance(oracle, torch.nn.Module)
    oracle.load_state_dict(load_file(hf_hub_download(classify_photo.WEIGHTS, "model.safetensors")))
    with torch.no_grad():
        theirs = oracle.double()(torch.from_numpy(batch).double()).numpy()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def test_a_cat_is_called_a_cat(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["classify_photo.py", str(CAT)])
    classify_photo.main()
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5 and lines[0].endswith(" cat")


def test_a_file_that_is_no_photo_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["classify_photo.py", __file__])
    with pytest.raises(SystemExit, match="cannot identify image file"):
        classify_photo.main()
