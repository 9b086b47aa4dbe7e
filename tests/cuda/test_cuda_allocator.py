"""The caching allocator's logic, on a ledger of addresses rather than a driver."""

import itertools
import random

import pytest
from gpu import backend

import rushlight

MIB = 1 << 20


def test_a_freed_block_serves_its_own_stream_at_once_and_no_other():
    rig = backend.AllocatorRig(100 * MIB)
    rig.free(first := rig.allocate(1000, 1))
    assert rig.allocate(1000, 2) != first
    assert rig.allocate(1000, 1) == first


def test_a_block_waits_for_every_other_stream_that_used_it():
    rig = backend.AllocatorRig(100 * MIB)
    block = rig.allocate(MIB, 0)
    for stream in (1, 2):
        rig.record_use(block + 17, stream)
    rig.free(block)
    rig.finish(1)
    assert rig.allocate(MIB, 0) != block
    rig.finish(2)
    assert rig.allocate(MIB, 0) == block


def test_neighbours_merge_but_segments_do_not():
    rig = backend.AllocatorRig(100 * MIB)
    blocks = [rig.allocate(4 * MIB, 0) for _ in range(8)]
    assert len(rig.segments()) == 2
    for index in (1, 3, 0, 2, 4, 7, 5, 6):
        rig.free(blocks[index])
    assert rig.allocate(20 * MIB, 0) not in blocks
    assert rig.allocate(16 * MIB, 0) == blocks[0]


def test_it_waits_and_empties_its_cache_before_it_gives_up():
    rig = backend.AllocatorRig(64 * MIB)
    block = rig.allocate(40 * MIB, 0)
    rig.record_use(block, 1)
    rig.free(block)
    rig.allocate(60 * MIB, 2)
    assert list(rig.segments().values()) == [60 * MIB] and rig.counts()[3] == 1
    assert rig.allocate(3 * MIB, 2), "a segment shrinks to what is left"
    with pytest.raises(rushlight.OutOfMemoryError, match="allocate 8.00 MiB.*0 bytes free.*Tensors hold 64.00 MiB"):
        rig.allocate(8 * MIB, 0)
    with pytest.raises(rushlight.OutOfMemoryError):
        rig.allocate(2**63 - 1, 0)


def test_a_graphs_pool_is_its_own_until_the_last_graph_leaves():
    rig = backend.AllocatorRig(100 * MIB)
    rig.free(ordinary := rig.allocate(MIB, 1))
    for _ in range(2):
        rig.begin_capture(1, 7)
        rig.free(captured := rig.allocate(MIB, 1))
        assert captured != ordinary and rig.allocate(MIB, 1) == captured
        rig.free(captured)
        rig.end_capture()
    assert captured not in [rig.allocate(MIB, 1) for _ in range(4)]
    for remains in (True, False):
        rig.leave_pool(7)
        rig.empty_cache()
        assert (captured in rig.segments()) == remains


@pytest.mark.parametrize("seed", range(5))
def test_no_memory_is_handed_out_while_anything_may_use_it(seed):
    choose, rig = random.Random(seed), backend.AllocatorRig(1 << 40)
    # By address: the size, and the other streams that used it or that it still waits for.
    live, waiting = {}, {}
    for _ in range(1500):
        action, stream = choose.random(), choose.randrange(3)
        if action < 0.45 or not live:
            size = int(2 ** choose.uniform(0, 25))
            address = rig.allocate(size, stream)
            assert address % 512 == 0
            assert any(start <= address and address + size <= start + room for start, room in rig.segments().items())
            for other, (length, *_) in itertools.chain(live.items(), waiting.items()):
                assert address + size <= other or other + length <= address
            live[address] = size, set(), stream
        elif action < 0.6:
            rig.record_use(address := choose.choice(list(live)), stream)
            live[address][1].update({stream} - {live[address][2]})
        elif action < 0.95:
            rig.free(address := choose.choice(list(live)))
            waiting[address] = live.pop(address)
        else:
            rig.finish(stream)
            for _, users, _ in waiting.values():
                users.discard(stream)
        waiting = {address: entry for address, entry in waiting.items() if entry[1]}
        assert rig.counts()[0] == sum(entry[0] for entry in live.values())
    for address in live:
        rig.free(address)
    rig.empty_cache()
    assert rig.counts()[:3] == (0, 0, 0) and rig.segments() == {}
