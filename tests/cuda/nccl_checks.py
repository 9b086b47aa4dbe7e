"""Runs on each rank. Every collective must give on the GPU what MPI gives on the CPU."""

import os

import rushlight as torch
import rushlight.distributed as dist
from rushlight.distributed import ReduceOp

torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
dist.init_process_group("nccl")
RANK, SIZE = dist.get_rank(), dist.get_world_size()


def results(device):
    def own(salt=0, dtype=torch.float32):
        """Laid out differently on each rank."""
        x = (torch.arange(12).view(3, 4) * (RANK + 1) + salt - 2).to(device, dtype)
        return x.t().contiguous().t() if RANK else x

    def several():
        return [own(salt) for salt in range(SIZE)]

    def after(collective, written, *arguments, **options):
        collective(written, *arguments, **options)
        return written

    for op in (ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX):
        yield after(dist.all_reduce, own(), op)
    for dtype in (torch.int64, torch.bfloat16, torch.complex64, torch.bool):
        yield after(dist.all_reduce, own(0, dtype))
    yield after(dist.broadcast, own(), SIZE - 1)
    yield after(dist.reduce, own(), SIZE - 1)
    yield after(dist.reduce_scatter, own(), several())
    yield after(dist.all_gather_into_tensor, torch.empty(3 * SIZE, 4, device=device), own())
    yield after(dist.scatter, own(9), several() if RANK == 0 else None)
    yield from after(dist.all_gather, several(), own(5))
    yield from after(dist.all_to_all, several(), several())
    dist.gather(own(7), gathered := several() if RANK == 0 else None)
    yield from gathered or []
    if SIZE > 1:
        sending = dist.isend(own(3), (RANK + 1) % SIZE, tag=4)
        yield after(dist.recv, own(), tag=4)
        sending.wait()

    work = dist.all_reduce(x := own() * 2, async_op=True)
    work.wait()
    yield x + 1
    dist.barrier()

    torch.manual_seed(RANK)
    layers = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.Flatten(), torch.nn.Linear(6, 1)).to(device)
    model = torch.nn.parallel.DistributedDataParallel(layers, device_ids=None if device == "cpu" else [RANK])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        model(own().reshape(1, 2, 3, 2) / 10).square().sum().backward()
        optimizer.step()
    yield from model.parameters()


torch.backends.cudnn.allow_tf32 = False
for number, (got, want) in enumerate(zip(list(results("cuda")), list(results("cpu")), strict=True)):
    assert got.is_cuda
    torch.testing.assert_close(got.cpu(), want, msg=f"result {number} on rank {RANK}: {got} against {want}")
with torch.profiler.profile() as profiled:
    dist.all_reduce(torch.ones(5, device="cuda"))
assert {"nccl:all_reduce", "cuda::nccl:all_reduce"} <= {event.name for event in profiled.events()}
print("passed")
