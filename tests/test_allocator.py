import numpy as np
import pytest
from both import run_script
from installation import needs_usual_build

import rushlight

pytestmark = needs_usual_build

MEGABYTE = 1 << 20


def _stats():
    return rushlight._C._memory_stats()


def test_a_freed_block_serves_the_next_request():
    first = rushlight.empty(8 * MEGABYTE, dtype=rushlight.uint8)
    address, reserved = first.data_ptr(), _stats()["reserved"]
    del first
    assert rushlight.empty(8 * MEGABYTE, dtype=rushlight.uint8).data_ptr() == address
    assert _stats()["reserved"] <= reserved


def test_growing_shapes_do_not_pile_up_in_the_cache():
    # In a process of its own, as the allocator remembers the peaks of earlier tests.
    script = """
        import rushlight
        for megabytes in range(70, 400, 3):
            rushlight.empty(megabytes << 20, dtype=rushlight.uint8)
            stats = rushlight._C._memory_stats()
            print(stats["reserved"] - 1.25 * stats["peak_in_use"])
    """
    assert max(map(float, run_script(script).split())) <= 256 * MEGABYTE


def test_live_blocks_never_overlap_and_all_return():
    rng = np.random.default_rng(0)
    before, live = _stats()["in_use"], {}
    for step in range(1500):
        slot = int(rng.integers(40))
        if slot in live:
            mark, tensor = live.pop(slot)
            assert (tensor.numpy() == mark).all()
            del tensor
        else:
            live[slot] = step, rushlight.full((int(2 ** rng.uniform(4, 19)),), step, dtype=rushlight.int32)
    live.clear()
    assert _stats()["in_use"] <= before


def test_unused_memory_can_be_given_back():
    rushlight.empty(900 * MEGABYTE, dtype=rushlight.uint8)
    reserved = _stats()["reserved"]
    rushlight._C._release_cached_memory()
    assert _stats()["reserved"] <= reserved - 900 * MEGABYTE


def test_live_tensors_cannot_add_up_to_more_memory_than_there_is():
    # Untouched, these take no memory; filled, they would get the process killed.
    tensors = []
    with pytest.raises(rushlight.OutOfMemoryError, match=str(1024 * MEGABYTE)):
        tensors.extend(rushlight.empty(1024 * MEGABYTE, dtype=rushlight.uint8) for _ in range(20_000))
    tensors.clear()
    rushlight._C._release_cached_memory()
    assert rushlight.ones(MEGABYTE).sum().item() == MEGABYTE
