"""Every case that `rushlight autoprof` times gives the peer's results, and no public operator lacks a case."""

import functools
import warnings

import numpy as np
import pytest
import torch

import rushlight
from rushlight._autoprof import discovery
from rushlight._autoprof.agreement import compare_arrays
from rushlight._autoprof.case import LAYOUTS
from rushlight._autoprof.common import COMMON, is_common
from rushlight._autoprof.inputs import Inputs
from rushlight._autoprof.trial import Call, find

DISTINCT, OTHERS = discovery.catalogue()

# Public functions that compute nothing from a tensor's elements: settings, questions, hooks and the like.
NOT_OPERATORS = """
Tensor.apply_ Tensor.as_subclass Tensor.backward Tensor.cuda Tensor.data_ptr Tensor.dense_dim Tensor.dim_order
Tensor.get_device Tensor.is_coalesced Tensor.is_inference Tensor.is_pinned Tensor.is_same_size Tensor.is_set_to
Tensor.is_shared Tensor.is_signed Tensor.map2_ Tensor.map_ Tensor.ndimension Tensor.nelement Tensor.new
Tensor.pin_memory Tensor.record_stream Tensor.register_hook Tensor.register_post_accumulate_grad_hook Tensor.retain_grad
Tensor.set_ Tensor.share_memory_ Tensor.sparse_dim Tensor.storage Tensor.storage_offset Tensor.untyped_storage
alias_torch are_deterministic_algorithms_enabled broadcast_shapes can_cast clear_autocast_cache from_file
get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype get_default_device get_default_dtype
get_deterministic_debug_mode get_device get_float32_matmul_precision get_num_interop_threads get_num_threads
get_rng_state initial_seed is_anomaly_check_nan_enabled is_anomaly_enabled is_autocast_cache_enabled
is_autocast_cpu_enabled is_autocast_enabled is_deterministic_algorithms_warn_only_enabled is_grad_enabled is_inference
is_inference_mode_enabled is_same_size is_signed is_storage is_tensor manual_seed metrics.Metric
nn.functional.handle_torch_function nn.functional.has_torch_function nn.functional.has_torch_function_unary
nn.functional.has_torch_function_variadic nn.init.calculate_gain promote_types result_type seed set_anomaly_enabled
set_autocast_cache_enabled set_autocast_dtype set_autocast_enabled set_default_device set_default_dtype
set_default_tensor_type set_deterministic_debug_mode set_float32_matmul_precision set_flush_denormal
set_num_interop_threads set_num_threads set_printoptions set_rng_state typename use_deterministic_algorithms
""".split()

inputs = functools.cache(Inputs)


def has_peer(case):
    # torchvision does not load beside this PyTorch, so tests/test_vision_ops.py has oracles of its own.
    if case.counterpart == () or case.operator.startswith("vision."):
        return False
    try:
        find(torch, case.counterpart[0] if case.counterpart else case.operator)
    except AttributeError:
        assert case.operator in OTHERS
        return False
    return True


def results(framework, case, size, layout, backward):
    call = Call(inputs(framework, size), case, layout, backward)
    return call.results() if call.applies else None


def check(case, size, layout, backward):
    where = f"{case}, {size}, {layout}, {'backward' if backward else 'forward'}"
    ours = results(rushlight, case, size, layout, backward)
    assert ours or backward or layout == "transposed", where
    if not has_peer(case):
        assert case.agreement == "shapes" or all(np.isfinite(array).all() for _, array in ours or ()), where
        return
    theirs = results(torch, case, size, layout, backward)
    if ours is None and case.operator.startswith("metrics."):
        return
    assert (ours is None) == (theirs is None), where
    pairs = list(zip(ours or (), theirs or (), strict=True))
    for place, ((dtype, array), (peer_dtype, peer_array)) in enumerate(pairs):
        assert (dtype, array.shape) == (peer_dtype, peer_array.shape), where
        if place == 0 or backward or case.agreement != "first":
            assert compare_arrays(array, peer_array, dtype, case.agreement) is None, where


@pytest.fixture(autouse=True)
def _without_warnings():
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.parametrize("operator", DISTINCT)
def test_values_and_gradients_agree(operator):
    for case in DISTINCT[operator]:
        for backward in (False, True):
            for layout in LAYOUTS:
                check(case, "small", layout, backward)
            check(case, "medium", "contiguous", backward)
        check(case, "medium", "transposed", False)


@pytest.mark.parametrize("operator", OTHERS)
def test_other_spellings_agree(operator):
    for case in OTHERS[operator]:
        check(case, "small", "contiguous", False)


def test_every_public_operator_has_a_case():
    assert discovery.without_cases() == []
    assert sorted(set(discovery.public_functions()) - {*DISTINCT, *OTHERS}) == sorted(NOT_OPERATORS)


def test_every_common_operator_has_a_case():
    assert COMMON == {name.rpartition(".")[2] for name in DISTINCT if is_common(name)}
