"""The layering check and the key of clang-tidy's cache, on small source trees."""

from pathlib import Path

import layers
import pytest
import tidy


def write_tree(root, files):
    for name, text in files.items():
        (root / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "src" / name).write_text(text)
    return root / "src"


def test_the_project_keeps_its_layers():
    src = Path(__file__).parents[2] / "src"
    assert layers.sources(src)
    assert list(layers.violations(src)) == []


@pytest.mark.parametrize(
    "source, line",
    [
        ("ops/a.cpp", '#include "ops/formulas/b.h"'),
        ("ops/a.cpp", '#include "core/b.h"'),
        ("bindings/a.cpp", '#include "api/b.h"'),
        ("core/a.cpp", "#include <sys/mman.h>"),
        ("core/a.cpp", '// #include "ops/b.h"'),
        ("cpu/conv/a.cpp", "#include <oneapi/dnnl/dnnl.h>"),
        ("cpu/a.h", "#include <hwy/highway.h>"),
        ("bindings/a.h", "#include <nanobind/nanobind.h>"),
    ],
)
def test_allowed(tmp_path, source, line):
    assert list(layers.violations(write_tree(tmp_path, {source: line}))) == []


@pytest.mark.parametrize(
    "source, line, reason",
    [
        ("core/a.h", '#include "dispatch/b.h"', "src/dispatch is not a layer beneath"),
        ("ops/deep/a.cpp", "  #  include <cpu/b.h>", "src/cpu is not a layer beneath"),
        ("ops/a.cpp", '#include "../cpu/b.h"', "src/cpu is not a layer beneath"),
        ("cuda/a.cu", '#include "cpu/b.h"', "src/cpu is not a layer beneath"),
        ("ops/a.cpp", "#include <hwy/highway.h>", "only src/cpu may use Highway"),
        ("bindings/a.cpp", "#include <dnnl.h>", "only src/cpu may use oneDNN"),
        ("cpu/a.cpp", "#include <cuda_runtime.h>", "only src/cuda may use CUDA"),
        ("core/a.cpp", "#include <Python.h>", "only src/bindings may use Python"),
    ],
)
def test_refused(tmp_path, source, line, reason):
    (message,) = layers.violations(write_tree(tmp_path, {source: f"\n{line}\n", "cpu/b.h": ""}))
    assert message.startswith(f"src/{source}:2: ")
    assert reason in message


def test_a_new_folder_must_be_given_a_layer(tmp_path):
    (message,) = layers.violations(write_tree(tmp_path, {"extra/a.cpp": ""}))
    assert "in no layer" in message


def test_the_cache_key_follows_what_decides_the_result(tmp_path):
    files = {
        "ops/a.cpp": '#include "ops/a.h"',
        "ops/a.h": '#include "core/b.h"\n#include <vector>',
        "core/b.h": '#include "core/b.h"',
        "core/unrelated.h": "",
    }

    def key(clone, changes, flags="-O2"):
        root = tmp_path / clone
        return tidy.fingerprint(write_tree(root, files | changes) / "ops/a.cpp", root, f"{flags} -I{root}/src")

    original = key("first", {})
    assert key("second", {"core/unrelated.h": "int x;"}) == original
    assert key("first", {"core/b.h": "int x;"}) != original
    assert key("first", {"ops/a.cpp": '#include "ops/a.h"\nint x;'}) != original
    assert key("first", {}, flags="-O3") != original
