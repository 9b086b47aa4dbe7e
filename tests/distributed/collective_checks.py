"""Runs on each rank: every `check_` function in turn. Each rank can make every rank's data, so NumPy is the oracle."""

import functools
import os
import sys
import time
import warnings
from datetime import timedelta

import numpy as np

import rushlight as torch
import rushlight.distributed as dist
from rushlight.distributed import ReduceOp

RANK, SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
RANKS, LAST = range(SIZE), SIZE - 1
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
FOLDS = {
    ReduceOp.SUM: np.add,
    ReduceOp.PRODUCT: np.multiply,
    ReduceOp.MIN: np.minimum,
    ReduceOp.MAX: np.maximum,
    ReduceOp.BAND: np.bitwise_and,
    ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}


def values(rank, *shape, salt=0):
    return np.random.default_rng([rank, salt]).integers(-99, 99, shape).astype(np.float32)


def own(*shape, salt=0):
    return torch.tensor(values(RANK, *shape, salt=salt))


def total(*shape, salt=0):
    return sum(values(rank, *shape, salt=salt) for rank in RANKS)


def same(tensor, expected):
    np.testing.assert_array_equal(tensor.detach().clone().numpy(), expected)


def raises(kind, words, function, *arguments, **options):
    try:
        function(*arguments, **options)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no error with {words!r}")


def needs_others(check):
    return functools.wraps(check)(lambda: check() if SIZE > 1 else None)


def check_integers_wrap_under_every_operation():
    for name in "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64".split():
        size = np.dtype(name).itemsize
        arrays = [np.frombuffer(np.random.default_rng(rank).bytes(1100 * size), name) for rank in RANKS]
        arrays = [array.view(np.uint8) > 127 for array in arrays] if name == "bool" else arrays
        for op, fold in FOLDS.items():
            dist.all_reduce(tensor := torch.tensor(arrays[RANK]), op)
            same(tensor, functools.reduce(fold, arrays))


def check_floats_round_once_and_keep_nan():
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        wide = torch.float64 if dtype == torch.float64 else torch.float32
        tensors = [torch.tensor(values(rank, 2500) / 37).to(dtype) for rank in RANKS]
        for rank in RANKS:
            tensors[rank][rank] = torch.nan
        arrays = [tensor.to(wide).numpy() for tensor in tensors]
        expected = {op: functools.reduce(FOLDS[op], arrays) for op in list(FOLDS)[:4]}
        for op, array in (expected | {ReduceOp.AVG: expected[ReduceOp.SUM] / SIZE}).items():
            dist.all_reduce(tensor := tensors[RANK].clone(), op)
            same(tensor.to(wide), torch.tensor(array).to(dtype).to(wide).numpy())
    raises(RuntimeError, "needs integers", dist.all_reduce, own(2), ReduceOp.BOR)


def check_complex_numbers():
    arrays = [values(rank, 1500) % 3 + 1j * (values(rank, 1500, salt=1) % 3) for rank in RANKS]
    for dtype in (torch.complex32, torch.complex64, torch.complex128):
        for op in (ReduceOp.SUM, ReduceOp.PRODUCT):
            dist.all_reduce(tensor := torch.tensor(arrays[RANK]).to(dtype), op)
            same(tensor.to(torch.complex64), functools.reduce(FOLDS[op], arrays))
    raises(ValueError, "MAX", dist.all_reduce, torch.tensor([1j]), ReduceOp.MAX)


def check_reductions_of_every_length():
    # The longest takes several rounds, of which the last is short.
    for shape in [(), (0,), (1,), (SIZE + 1,), (9001,), (2_300_003,)]:
        expected = total(*shape)
        dist.all_reduce(tensor := own(*shape))
        same(tensor, expected)
        dist.reduce(tensor := own(*shape), LAST)
        same(tensor, expected if RANK == LAST else values(RANK, *shape))
    lengths = [1_200_001 if rank == 0 else rank - 1 for rank in RANKS]
    dist.reduce_scatter(tensor := torch.empty(lengths[RANK]), [own(length) for length in lengths])
    same(tensor, total(lengths[RANK]))


def in_a_layout_by_rank(tensor, turn):
    kind = (RANK + turn) % 4
    if kind == 0:
        return torch.nn.Conv2d(tensor.shape[1], tensor.shape[0], tensor.shape[2:]).weight.detach().copy_(tensor)
    if kind == 1:
        return tensor.contiguous(memory_format=torch.channels_last)
    return tensor if kind == 2 else torch.zeros(*tensor.shape, 2)[..., 1].copy_(tensor)


def check_ranks_may_differ_in_layout():
    shape = (8, 16, 3, 3)
    for turn in range(4):
        dist.all_reduce(tensor := in_a_layout_by_rank(own(*shape), turn))
        same(tensor, total(*shape))
        dist.broadcast(tensor := in_a_layout_by_rank(own(*shape), turn), LAST)
        same(tensor, values(LAST, *shape))
        whole = in_a_layout_by_rank(torch.zeros(8 * SIZE, 16, 3, 3), turn + 1)
        dist.all_gather_into_tensor(whole, in_a_layout_by_rank(own(*shape), turn))
        same(whole, np.concatenate([values(rank, *shape) for rank in RANKS]))
    raises(RuntimeError, "single memory location", dist.all_reduce, torch.ones(1).expand(3))


def check_gathering_and_scattering():
    dist.all_gather(parts := [torch.empty(rank, 2) for rank in RANKS], own(RANK, 2))
    same(torch.cat(parts), np.concatenate([values(rank, rank, 2) for rank in RANKS]))
    stacked = np.stack([values(rank, 3) for rank in RANKS])
    dist.all_gather_into_tensor(whole := torch.empty(SIZE, 3), own(3))
    same(whole, stacked)
    dist.all_gather_coalesced(rows := [[torch.empty(3), torch.empty(())] for _ in RANKS], [own(3), own()])
    same(torch.stack([row[0] for row in rows]), stacked)
    same(rows[LAST][1], values(LAST))
    whole.zero_()
    dist.gather(own(3), list(whole) if RANK == LAST else None, LAST)
    same(whole, stacked * (RANK == LAST))
    dist.gather_into_tensor(own(3), whole.zero_())
    same(whole, stacked * (RANK == 0))
    dist.scatter(part := torch.empty(3), list(torch.tensor(stacked)) if RANK == 0 else None)
    same(part, stacked[RANK])
    dist.all_reduce_coalesced(pair := [own(2), own(3).long()], ReduceOp.SUM)
    same(pair[0], total(2))
    same(pair[1], total(3))
    raises(ValueError, "one for each rank", dist.all_gather, [*parts, parts[0]], parts[RANK])
    raises(ValueError, "one dtype", dist.all_gather, list(whole.long()), own(3))
    raises(RuntimeError, "does not hold", dist.all_gather_into_tensor, whole, own(4))


def check_inputs_may_be_part_of_outputs():
    whole = own(SIZE, 20_000)
    dist.all_gather_into_tensor(whole, whole[RANK])
    same(whole, np.stack([values(rank, SIZE, 20_000)[rank] for rank in RANKS]))
    whole = own(SIZE, 20_000)
    dist.reduce_scatter_tensor(whole[0], whole)
    same(whole[0], total(SIZE, 20_000)[RANK])
    dist.all_to_all_single(whole := own(SIZE, 20_000), whole)
    same(whole, np.stack([values(rank, SIZE, 20_000)[RANK] for rank in RANKS]))


def check_uneven_all_to_all():
    # Rank r sends r + 2 q rows to rank q.
    sent, expected = [RANK + 2 * rank for rank in RANKS], [rank + 2 * RANK for rank in RANKS]
    rows = torch.cat([own(count, 2, salt=rank) for rank, count in enumerate(sent)])
    dist.all_to_all_single(output := torch.empty(sum(expected), 2), rows, expected, sent)
    same(output, np.concatenate([values(rank, count, 2, salt=RANK) for rank, count in enumerate(expected)]))


def check_sparse_sum():
    tensor = torch.sparse_coo_tensor([[RANK] * RANK + [SIZE]], torch.ones(RANK + 1, 2), (SIZE + 1, 2))
    dist.all_reduce(tensor, async_op=True).wait()
    same(tensor.to_dense(), np.arange(SIZE + 1).repeat(2).reshape(-1, 2))


def check_objects():
    for weights_only in (False, True):
        dist.all_gather_object(got := [None] * SIZE, {"text": "x" * RANK, "data": own(2)}, weights_only=weights_only)
        assert [each["text"] for each in got] == ["x" * rank for rank in RANKS]
        same(got[LAST]["data"], values(LAST, 2))
    dist.gather_object(range(RANK), got if RANK == LAST else None, LAST)
    assert RANK != LAST or got == [range(rank) for rank in RANKS]
    dist.broadcast_object_list(got := [RANK, str(RANK)], LAST)
    assert got == [LAST, str(LAST)]
    dist.scatter_object_list(got := [None], ["y" * rank for rank in RANKS] if RANK == 0 else None)
    assert got == ["y" * RANK]


def check_autograd_sees_the_write():
    leaf = own(3).requires_grad_()
    square = leaf * leaf
    dist.all_reduce(leaf)
    same(leaf, total(3))
    raises(RuntimeError, "modified", square.sum().backward)


def check_a_saved_buffer_may_be_broadcast():
    leaf, mask = own(3).requires_grad_(), torch.tensor(values(0, 3))
    loss = (leaf * mask).sum()
    dist.broadcast(mask, 0)
    loss.backward()
    same(leaf.grad, values(0, 3))


def check_a_compiled_model_sees_broadcast_weights():
    layer = torch.nn.Linear(32, 32, bias=False).requires_grad_(False)
    layer.weight.copy_(own(32, 32))
    compiled = torch.compile(lambda x: x @ (layer.weight * 2))
    for _ in range(3):
        same(compiled(torch.eye(32)), 2 * values(RANK, 32, 32))
    dist.broadcast(layer.weight, LAST)
    same(compiled(torch.eye(32)), 2 * values(LAST, 32, 32))


def check_a_groups_methods():
    order = list(RANKS)[::-1]
    group = dist.new_group(order, sort_ranks=False)
    same(group.allreduce([own(3)]).get_future().wait()[0], total(3))
    same(group.allreduce(own(3), dist.reduce_op.MAX).result()[0], np.max([values(rank, 3) for rank in RANKS], 0))
    same(group.broadcast(own(3), 0).result()[0], values(LAST, 3))
    for listed in (lambda x: x, lambda x: [x]):
        group.allgather(listed(parts := [torch.empty(3) for _ in RANKS]), listed(own(3))).wait()
        same(torch.stack(parts), [values(rank, 3) for rank in order])
    if SIZE > 1:
        sending = group.send([own(3)], order.index(NEXT), 5)
        same(group.recv([torch.empty(3)], order.index(PREVIOUS), 5).result()[0], values(PREVIOUS, 3))
        sending.wait()
    assert group.barrier().wait()
    raises(ValueError, "list of 2", group.allreduce, [own(3), own(3)])


def check_work_goes_on_unattended():
    tensors = [own(300_000, salt=salt) for salt in range(3)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    dist.all_reduce(own(300_000), async_op=True)
    while not works[-1].is_completed():
        time.sleep(0.001)
    for salt, tensor in enumerate(tensors):
        same(tensor, total(300_000, salt=salt))
    future = dist.all_reduce(own(4), async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    same(future.wait(), 2 * total(4))


@needs_others
def check_messages():
    # Posted in another order than they are sent in, but in order within a tag.
    sends = [dist.isend(own(50_000, salt=salt), NEXT, tag=salt % 2) for salt in range(6)]
    inbox = {salt: torch.empty(2, 50_000)[0] if salt else torch.empty(50_000, 2)[:, 0] for salt in (1, 3, 5, 0, 2, 4)}
    receives = [dist.irecv(inbox[salt], PREVIOUS if salt < 3 else None, tag=salt % 2) for salt in inbox]
    assert all(work.wait() for work in receives[::-1] + sends)
    for salt, tensor in inbox.items():
        same(tensor, values(PREVIOUS, 50_000, salt=salt))
    ops = [dist.P2POp(dist.irecv, got := torch.empty(3), PREVIOUS), dist.P2POp(dist.isend, own(3), NEXT)]
    dist.barrier()
    assert all(work.wait() for work in dist.batch_isend_irecv(ops))
    same(got, values(PREVIOUS, 3))
    if RANK == 0:
        for _ in range(LAST):
            source = dist.recv(got, tag=7)
            same(got, values(source, 3))
        raises(RuntimeError, "rank 1 sent 40000 elements of float32", dist.recv, got, 1)
        assert dist.recv_object_list(objects := [None], 1) == 1 and objects == [{1: 2}]
    else:
        dist.send(own(3), 0, tag=7)
    if RANK == 1:
        dist.send(own(40_000), 0)
        dist.send_object_list([{1: 2}], 0)
    raises(ValueError, "itself", dist.send, got, RANK)
    raises(ValueError, "not in the group", dist.send, got, SIZE)


@needs_others
def check_calls_that_differ_are_errors_on_every_rank():
    odd = RANK == LAST
    raises(RuntimeError, "on 5 elements", dist.all_reduce, torch.ones(5 if odd else 4))
    raises(RuntimeError, "of int32", dist.all_reduce, torch.ones(4, dtype=torch.int32 if odd else None))
    raises(RuntimeError, "ReduceOp.MAX", dist.all_reduce, torch.ones(4), ReduceOp.MAX if odd else ReduceOp.SUM)
    raises(RuntimeError, "the root 1", dist.broadcast, torch.ones(4), int(odd))
    raises(RuntimeError, "called barrier", dist.barrier if odd else lambda: dist.all_reduce(torch.ones(4)))
    outputs = [torch.zeros(3 if odd and rank == 0 else 2) for rank in RANKS]
    raises(RuntimeError, "sizes differ", dist.all_to_all, outputs, list(torch.ones(SIZE, 2)))
    assert not torch.cat(outputs).any()


@needs_others
def check_subgroups():
    members = [LAST, 0]
    ends = dist.new_group(members, sort_ranks=False)
    alone, everyone = dist.new_subgroups(1)
    assert dist.get_process_group_ranks(alone) == [RANK] and len(everyone) == SIZE
    if RANK not in members:
        assert (ends, dist.get_rank(ends), dist.get_world_size(ends)) == (dist.GroupMember.NON_GROUP_MEMBER, -1, -1)
        with warnings.catch_warnings(record=True) as caught:
            assert dist.all_reduce(own(2), group=ends) is None and "not in the group" in str(caught[0].message)
        dist.barrier()
        return
    assert (dist.get_rank(ends), dist.get_global_rank(ends, 0)) == (members.index(RANK), LAST)
    # The two groups' calls are in different orders on the two ranks.
    first = dist.barrier(async_op=True) if RANK == 0 else None
    dist.broadcast(tensor := own(2), LAST, ends)
    first.wait() if first else dist.barrier()
    same(tensor, values(LAST, 2))
    dist.send(tensor, LAST, ends) if RANK == 0 else same(torch.tensor(dist.recv(tensor, group=ends)), 0)
    dist.destroy_process_group(ends)
    raises(ValueError, "destroyed", dist.barrier, ends)


@needs_others
def check_a_time_out_names_the_missing():
    group = dist.new_group()
    if RANK != LAST:
        work = dist.irecv(torch.empty(1), LAST, group)
        raises(RuntimeError, "timed out", work.wait, timedelta(milliseconds=10))
    if RANK == 0:
        missing = "rank 1" if SIZE == 2 else "ranks " + ", ".join(map(str, RANKS[1:]))
        raises(RuntimeError, f"waiting for {missing}", dist.monitored_barrier, group, timedelta(seconds=0.1))
        raises(RuntimeError, "unusable", dist.barrier, group)


def check_forked_workers():
    loader = torch.utils.data.DataLoader(
        range(8), 2, num_workers=2, collate_fn=lambda rows: dist.get_rank() + sum(rows)
    )
    got = []
    for number in loader:
        dist.all_reduce(tensor := torch.tensor(number), ReduceOp.MAX)
        got.append(int(tensor))
    assert got == [LAST + 1, LAST + 5, LAST + 9, LAST + 13]
    if SIZE > 1:
        loader = torch.utils.data.DataLoader([0], num_workers=1, collate_fn=lambda rows: dist.barrier())
        raises(RuntimeError, "fork of a rank", list, loader)


def check_starting_again():
    raises(ValueError, "twice", dist.init_process_group)
    dist.destroy_process_group()
    assert not dist.is_initialized() and dist.group.WORLD is None
    raises(ValueError, "init_process_group", dist.get_rank)
    if SIZE > 1:
        raises(ValueError, f"rank {RANK} of {SIZE}", dist.init_process_group, rank=NEXT, world_size=SIZE)
    dist.init_process_group("mpi", f"tcp://127.0.0.1:1?rank={RANK}", world_size=SIZE)
    dist.all_reduce(tensor := own(2))
    same(tensor, total(2))
    assert dist.get_backend() == "mpi"


CHECKS = [name for name in dir() if name.startswith("check_")]

if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    assert (dist.get_rank(), dist.get_world_size()) == (RANK, SIZE)
    for name in CHECKS:
        globals()[name]()
        dist.barrier()
    sys.stdout.write(f"rank {RANK} passed {len(CHECKS)} checks\n")
