"""libFuzzer on each parser of parsers.cpp, starting from sound inputs. `./dev test-sanitizers fuzz` builds it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from recordio_model import MAGIC, encode
from saved_files import mxnet_array, mxnet_file

import rushlight
from rushlight import nn

pytestmark = pytest.mark.skipif("RUSHLIGHT_FUZZER" not in os.environ, reason="needs a build with libFuzzer")

ROOT = Path(__file__).parents[2]
RUNS = int(os.environ.get("RUSHLIGHT_FUZZ_RUNS", 100_000))


def tensor_files(folder):
    arrays = {"a": np.ones((2, 3), np.float32), "b": np.arange(3), "é": np.zeros((0, 2), bool), "d": np.float16(1)[...]}
    return [safetensors.numpy.save(arrays), safetensors.numpy.save({"a": arrays["a"]}, {"key": "value"})]


def graph_files(folder):
    scale = rushlight.ones(2)

    def function(x):
        return rushlight.cat([x[:, 1:], x.clamp(min=-0.5)], 1).view(len(x), -1).sum(1, keepdim=True).double() * scale

    for model in (function, nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.Flatten())):
        axes = {"x" if model is function else "input": [0]}
        rushlight.graph.save(rushlight.graph.capture(model, rushlight.ones(2, 1, 2, 2), axes), folder / "graph")
        yield (folder / "graph").read_bytes()


def graph_texts(folder):
    for _ in graph_files(folder):
        yield rushlight.safetensors.read_metadata(folder / "graph")["rushlight.graph"]


def mxnet_files(folder):
    values = np.ones((2, 2), np.float32)
    yield from (mxnet_file([mxnet_array(values, version)], ["arg:w"]) for version in range(4))
    yield mxnet_file([mxnet_array(values, 2, [np.array([0, 2])], (3, 2))])
    yield mxnet_file([mxnet_array(values[0], 2, [np.array([0, 1, 2]), np.array([1, 0])], (2, 2))])


def kernels(folder):
    return [source for _, source in re.findall(r'kernel\(("""|")(.*?)\1', (ROOT / "docs/kernels.md").read_text(), re.S)]


def signatures(folder):
    return [signature for value in vars(rushlight).values() for signature, *_ in getattr(value, "_signatures", ())]


SEEDS = {
    "safetensors": tensor_files,
    "saved_graph": graph_files,
    "graph_text": graph_texts,
    "mxnet": mxnet_files,
    "records": lambda _: [encode(b"one") + encode(b""), encode(b"abcd" + MAGIC + b"efgh" + MAGIC + b"i")],
    "record_index": lambda _: ["0\t0\n1\t16\n", "\ufeffkey\t8\r\n\r\nother\t992"],
    "image_list": lambda _: ["0\t1\ta.jpg\n1\t2.5\t-1e3\tb c/d.png\r\n"],
    "notation": kernels,
    "fused_program": lambda _: [
        "v0 = input float32; v1 = mul float32 v0 2.5; v2 = convert bfloat16 v1; store v2; sum float32 v1 keepdim",
        "v0 = input int64; v1 = input bool; v2 = add int64 v0 v1 -1; v3 = lt int64 v2 7; store v3; prod int64 v2",
    ],
    "equation": lambda _: [b"\x8aij,jk->ik", b"\x8f...ij, ...jk", b"\x42ii->", b"\xe5a,B,aB->..."],
    "signature": signatures,
    "device": lambda _: ["cpu", "cuda:1", "meta"],
}


@pytest.mark.parametrize("parser", SEEDS)
def test_any_input_is_read_or_refused(parser, tmp_path):
    # What it finds stays, so that the next run goes on from there, and tries a failing input again.
    fuzzer = Path(os.environ["RUSHLIGHT_FUZZER"])
    (corpus := fuzzer.parent / "corpus" / parser).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[parser](tmp_path)):
        (corpus / f"seed{index}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    options = [f"-runs={RUNS}", "-seed=1", "-malloc_limit_mb=256", f"-artifact_prefix={corpus}/"]
    environment = os.environ | {"RUSHLIGHT_PARSER": parser}
    result = subprocess.run(
        [fuzzer, *options, corpus], env=environment, capture_output=True, text=True, errors="replace"
    )
    assert result.returncode == 0 and "DONE" in result.stderr, result.stderr[-3000:]
