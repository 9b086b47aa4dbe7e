"""DistributedDataParallel. Each rank also works out every rank's gradients by itself, on a copy that is not wrapped."""

import copy
import dataclasses
import gc
import pickle

import numpy as np
import pytest
from rank_cases import on_ranks, rank_case, results

import rushlight
from rushlight import distributed, kvstore, nn
from rushlight.distributed.algorithms.ddp_comm_hooks import default_hooks
from rushlight.nn.parallel import DistributedDataParallel as DDP
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint

TINY_BUCKETS = {"bucket_cap_mb": 1e-4}


def convnet(fw=rushlight):
    layers = fw.nn.Conv2d(3, 8, 3), fw.nn.ReLU(), fw.nn.Conv2d(8, 4, 3), fw.nn.Flatten(), fw.nn.Linear(16, 5)
    return fw.nn.Sequential(*layers)


def draw(seed, *shape):
    return rushlight.from_numpy(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))


def image_loss(model, rank, step=0):
    return model(draw([rank, step], 2, 3, 6, 6)).square().mean()


def assert_averaged(module, plain, loss, ranks, **tolerances):
    """`loss(model, rank)` is the loss, or a list of the losses, whose gradients that rank should have added up."""
    plain.zero_grad()
    for rank in range(ranks):
        losses = loss(plain, rank)
        for each in losses if isinstance(losses, list) else [losses]:
            (each / ranks).backward()
    for (name, ours), theirs in zip(module.named_parameters(), plain.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None), name
        if ours.grad is not None:
            assert ours.grad.layout == theirs.grad.layout, name
            # A clone, as comparing may undo a hidden layout.
            assert_close(ours.grad.clone().to_dense(), theirs.grad.to_dense(), **tolerances)


def check_steps(module, loss, rank, ranks, steps=3, **options):
    """`loss(model, rank, step)` is one rank's loss in one step."""
    plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS | options)
    for step in range(steps):
        model.zero_grad()
        loss(model, rank, step).backward()
        assert_averaged(module, plain, lambda m, r: loss(m, r, step), ranks)
    return model, plain


def train(fw, wrap, share):
    random = np.random.default_rng(0)
    module = convnet(fw)
    start = {name: random.standard_normal(x.shape, dtype=np.float32) / 5 for name, x in module.state_dict().items()}
    module.load_state_dict({name: fw.from_numpy(values) for name, values in start.items()})
    model, optimizer = wrap(module), fw.optim.SGD(module.parameters(), lr=0.05, momentum=0.9)
    for step in range(8):
        x, y = random.standard_normal((8, 3, 6, 6), dtype=np.float32), random.integers(5, size=8)
        optimizer.zero_grad(set_to_none=step % 3 == 0)
        fw.nn.functional.cross_entropy(model(fw.from_numpy(x)[share]), fw.from_numpy(y)[share]).backward()
        optimizer.step()
    return [parameter.detach().numpy() for parameter in module.parameters()]


@rank_case(2, 4)
def trained_weights(rank, ranks):
    return train(rushlight, lambda module: DDP(module, **TINY_BUCKETS), slice(rank, None, ranks))


@pytest.mark.parametrize("ranks", [2, 4])
def test_ranks_end_with_the_weights_of_one_pytorch_process(ranks):
    import torch

    first, *others = results(trained_weights, ranks)
    for index, expected in enumerate(train(torch, lambda module: module, slice(None))):
        np.testing.assert_allclose(first[index], expected, rtol=1e-4, atol=1e-6)
        for other in others:
            np.testing.assert_array_equal(other[index], first[index])


@on_ranks(2, 4)
def test_weights_and_buffers_come_from_the_first_rank(rank, ranks):
    def make(seed):
        rushlight.manual_seed(seed)
        module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
        module[0].bias.requires_grad_(False)
        module.register_buffer("mask", rushlight.rand(3) > 0.5)
        module.register_buffer("phases", rushlight.randn(2, dtype=rushlight.complex128))
        module.register_buffer("nothing", rushlight.empty(0))
        return module

    model = DDP(make(rank))
    assert_close(model.module.state_dict(), make(0).state_dict(), rtol=0, atol=0)
    assert list(model.state_dict()) == [f"module.{name}" for name in make(0).state_dict()]
    assert_close(DDP(make(rank), init_sync=False).module.state_dict(), make(rank).state_dict(), rtol=0, atol=0)

    for syncs in (True, False):
        model, plain = DDP(make(0), forward_sync_buffers=syncs), make(0)
        image_loss(model, rank).backward()
        image_loss(plain, 0 if syncs else rank)
        with rushlight.no_grad():
            image_loss(model.eval(), rank)
            # Now no rank need wait for another.
            for _ in range(rank):
                image_loss(model, rank)
        assert_close(model.module[1].running_mean, plain[1].running_mean)


@on_ranks(2)
def test_gradients_lie_in_their_bucket_with_the_weights_layout(rank, ranks):
    class Spy(kvstore.MPI):
        def pushpull(self, key, value, out=None, priority=0):
            seen[key] = value
            super().pushpull(key, value, out)

    seen, module = {}, convnet()[:3]
    model, optimizer = DDP(module, kvstore=Spy()), rushlight.optim.SGD(module.parameters(), 0.1, momentum=0.9)
    conversions, addresses = rushlight._C._layout_conversions(), set()
    for step in range(4):
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        model(draw(rank, 2, 3, 6, 6)).sum().backward()
        optimizer.step()
        addresses.add(seen["bucket.0"].data_ptr())
    assert len(addresses) == 1
    assert rushlight._C._layout_conversions() == conversions
    seen["bucket.0"].fill_(7)
    assert all((parameter.grad == 7).all() for parameter in module.parameters())


@on_ranks(2)
def test_buckets_leave_during_the_pass(rank, ranks):
    def hook(state, bucket):
        events.append(bucket.index())
        return default_hooks.allreduce_hook(state, bucket)

    events, module = [], convnet()
    module[0].weight.register_hook(lambda grad: events.append("first layer"))
    model = DDP(module, **TINY_BUCKETS)
    model.register_comm_hook(None, hook)
    image_loss(model, rank).backward()
    assert events[0] == 0 and events.index("first layer") > 1
    events.remove("first layer")
    assert events == list(range(len(events)))


@on_ranks(2)
def test_ranks_may_lay_their_weights_out_differently(rank, ranks):
    for odd_rank in range(ranks):
        for change in (lambda m: m[0].weight.detach().numpy(), lambda m: m.to(memory_format=rushlight.channels_last)):
            module = convnet()
            if rank == odd_rank:
                change(module)
            model, plain = check_steps(module, image_loss, rank, ranks)
            assert all(p.grad.stride() == p.stride() for p in module.parameters())
            # And may come to, later.
            if rank == odd_rank:
                module[2].weight.detach().numpy(), module[2].weight.grad.numpy()
            model.zero_grad(set_to_none=False)
            image_loss(model, rank).backward()
            assert_averaged(module, plain, image_loss, ranks)


@on_ranks(2)
def test_a_gradient_that_the_user_keeps_behaves_as_ever(rank, ranks):
    module = convnet()
    model, plain = check_steps(module, image_loss, rank, ranks)
    for keep in (lambda grad: grad, lambda grad: grad[1:], lambda grad: grad.numpy()):
        kept = [keep(p.grad) for p in module.parameters()]
        before = copy.deepcopy(kept)
        model.zero_grad()
        image_loss(model, rank, 7).backward()
        assert_close(kept, before, rtol=0, atol=0)
        assert_averaged(module, plain, lambda m, r: image_loss(m, r, 7), ranks)

    kept = [p.grad for p in module.parameters()]
    model.zero_grad(set_to_none=False)
    image_loss(model, rank).backward()
    assert all(p.grad is grad for p, grad in zip(module.parameters(), kept, strict=True))

    flat = rushlight.zeros(sum(p.numel() for p in module.parameters()))
    for p, part in zip(module.parameters(), flat.split([p.numel() for p in module.parameters()]), strict=True):
        p.grad = part.view_as(p)
    image_loss(model, rank).backward()
    assert_averaged(module, plain, image_loss, ranks)
    assert_close(flat, nn.utils.parameters_to_vector(p.grad for p in plain.parameters()))


@on_ranks(2)
def test_a_users_hook_sees_this_ranks_gradient(rank, ranks):
    module, seen = convnet(), []
    plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS)
    image_loss(model, rank).backward()
    model.zero_grad()
    module[4].weight.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.clone()))
    image_loss(model, rank).backward()
    image_loss(plain, rank).backward()
    assert_close(seen, [plain[4].weight.grad])


@on_ranks(2, 4)
def test_gradients_accumulate_with_and_without_exchanging(rank, ranks):
    module = convnet()
    plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS)
    with model.no_sync():
        image_loss(model, rank, 0).backward()
    assert_averaged(module, plain, lambda m, _: image_loss(m, rank, 0), 1)
    for step, exchanges in enumerate([False, True, True, False, True], 1):
        model.require_backward_grad_sync = exchanges
        image_loss(model, rank, step).backward()
    assert_averaged(module, plain, lambda m, r: [image_loss(m, r, step) for step in range(6)], ranks)


@on_ranks(2)
def test_several_forward_passes_before_a_backward_one(rank, ranks):
    module = convnet()
    model, plain = check_steps(module, lambda m, r, s: image_loss(m, r, s) * image_loss(m, r, s + 9), rank, ranks)
    model.zero_grad()
    for loss in [image_loss(model, rank, step) for step in range(3)]:
        loss.backward()
    assert_averaged(module, plain, lambda m, r: [image_loss(m, r, step) for step in range(3)], ranks)
    # The module by itself is one rank's own business.
    if rank == 0:
        image_loss(module, rank).backward()


@on_ranks(2)
def test_a_gradient_penalty(rank, ranks):
    def loss(model, rank, step):
        x = draw([rank, step], 2, 3, 6, 6).requires_grad_()
        y = model(x).square().sum()
        return y + rushlight.autograd.grad(y, x, create_graph=True)[0].square().sum()

    check_steps(convnet(), loss, rank, ranks)


@on_ranks(2)
def test_a_recorded_pass_keeps_its_gradients_history(rank, ranks):
    plain = copy.deepcopy(module := convnet())
    image_loss(DDP(module), rank).backward(create_graph=True)
    assert all(parameter.grad.grad_fn is not None for parameter in module.parameters())
    assert_averaged(module, plain, image_loss, ranks)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleList(nn.Linear(4, 4) for _ in range(4))

    def forward(self, x, chosen):
        for index in chosen:
            x = self.branches[index](x).tanh()
        return {"result": Boxed(x * 2)}


@dataclasses.dataclass
class Boxed:
    tensor: rushlight.Tensor


def branch_loss(choose):
    def loss(model, rank, step=0):
        return model(draw([rank, step], 3, 4).requires_grad_(), choose(rank, step))["result"].tensor.square().mean()

    return loss


@on_ranks(2, 4)
def test_unused_parameters(rank, ranks):
    choices = [lambda r, s: [(r + s) % 3], lambda r, s: [0, 2], lambda r, s: [1] * r, lambda r, s: []]
    for choose in choices:
        for option in ("find_unused_parameters", "static_graph"):
            check_steps(Branches(), branch_loss(choose), rank, ranks, **{option: True})


@on_ranks(2)
def test_unused_parameters_are_an_error_on_every_rank(rank, ranks):
    for choose in (lambda r, s: [0, 1, 3], lambda r, s: range(4) if r else [0, 1, 3], lambda r, s: range(4 * r)):
        model = DDP(Branches(), **TINY_BUCKETS)
        branch_loss(choose)(model, rank).backward()
        with pytest.raises(RuntimeError, match=r"'branches\.2\.weight'.*find_unused_parameters=True"):
            branch_loss(choose)(model, rank)


@on_ranks(2)
def test_a_parameter_that_only_an_earlier_part_of_the_batch_used(rank, ranks):
    module, loss = Branches(), branch_loss(lambda r, s: [2 * s, 2 * s + 1])
    plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS)
    for _ in range(2):
        model.zero_grad()
        with model.no_sync():
            loss(model, rank, 0).backward()
        loss(model, rank, 1).backward()
        assert_averaged(module, plain, lambda m, r: [loss(m, r, 0), loss(m, r, 1)], ranks)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(6, 4), nn.Linear(4, 6)
        self.head.weight = self.table.weight
        self.frozen, self.wide = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4).double()
        self.narrow = nn.Parameter(rushlight.ones(4, dtype=rushlight.bfloat16))
        self.phase = nn.Parameter(rushlight.randn(4, dtype=rushlight.complex64))
        self.scalar, self.empty = nn.Parameter(rushlight.tensor(0.5)), nn.Parameter(rushlight.empty(0, 2))
        self.strided = nn.Parameter(rushlight.randn(8)[::2])

    def forward(self, tokens):
        x = self.wide(self.frozen(self.table(tokens)).double()).float() * self.narrow * self.strided
        return self.head((x * self.phase).abs() * self.scalar + self.empty.sum())


def token_loss(model, rank, step):
    return model(rushlight.tensor([rank, step, 5, 5][: 4 - rank])).square().mean()


@on_ranks(2)
def test_tied_frozen_and_mixed_parameters(rank, ranks):
    for options in ({}, {"bucket_cap_mb": None}):
        module = Mixture()
        model, plain = check_steps(module, token_loss, rank, ranks, **options)
        for each in (module, plain):
            each.frozen.requires_grad_(True), each.wide.requires_grad_(False)
        for step in range(2):
            model.zero_grad()
            token_loss(model, rank, step).backward()
            assert_averaged(module, plain, lambda m, r: token_loss(m, r, step), ranks)


@on_ranks(2)
def test_a_model_that_is_converted_after_wrapping(rank, ranks):
    model, plain = check_steps(Branches(), loss := branch_loss(lambda r, s: range(4)), rank, ranks)
    model.double().zero_grad(), plain.double()
    loss = lambda m, r: m(draw(r, 3, 4).double(), range(4))["result"].tensor.sum()
    loss(model, rank).backward()
    assert_averaged(model.module, plain, loss, ranks)


@on_ranks(2, 4)
def test_sparse_gradients(rank, ranks):
    check_steps(nn.Sequential(nn.Embedding(6, 4, sparse=True), nn.Linear(4, 2)), token_loss, rank, ranks)
    tied = nn.Sequential(nn.Embedding(6, 4, sparse=True), nn.Linear(4, 6))
    tied[1].weight = tied[0].weight
    check_steps(tied, token_loss, rank, ranks)

    class Sometimes(nn.Embedding):
        def forward(self, tokens):
            return super().forward(tokens) if tokens[0] else rushlight.ones(1, requires_grad=True) * 2

    check_steps(Sometimes(6, 4, sparse=True), token_loss, rank, ranks, find_unused_parameters=True)


@on_ranks(2)
def test_checkpointing(rank, ranks):
    class Checkpointed(Branches):
        def forward(self, x, chosen):
            for index in chosen:
                x = checkpoint(lambda x, index=index: self.branches[index](x).tanh(), x, use_reentrant=is_reentrant)
            return {"result": Boxed(x)}

    for is_reentrant in (False, True):
        # With a reentrant checkpoint, a layer's gradient comes once for each use.
        for choose in (lambda r, s: range(4), lambda r, s: [3, 0, 1, 2, 3], lambda r, s: [3] * (r + s) + [0, 1, 2, 3]):
            check_steps(Checkpointed(), branch_loss(choose), rank, ranks)
        around = lambda m, r, s: checkpoint(m, draw([r, s], 2, 3, 6, 6).requires_grad_(), use_reentrant=is_reentrant)
        check_steps(convnet(), lambda m, r, s: around(m, r, s).square().mean(), rank, ranks)


@on_ranks(2)
def test_compiled_models(rank, ranks):
    for wrap in (lambda m: DDP(rushlight.compile(m), **TINY_BUCKETS), lambda m: rushlight.compile(DDP(m))):
        module = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1, bias=False), nn.BatchNorm2d(3), convnet())
        plain, model = copy.deepcopy(module), wrap(module)
        for step in range(4):
            model.zero_grad(set_to_none=step != 2)
            image_loss(model, rank, step).backward()
            assert_averaged(module, plain, lambda m, r: image_loss(m, r, step), ranks)

    model = DDP(module)
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    whole_step = rushlight.compile(lambda step: image_loss(model, rank, step).backward())
    for step in range(3):
        model.zero_grad()
        whole_step(step)
        assert_averaged(module, plain, lambda m, r: image_loss(m, r, step), ranks, rtol=0, atol=1e-3)


@on_ranks(2)
def test_autocast(rank, ranks):
    check_steps(convnet(), rushlight.autocast("cpu", rushlight.bfloat16)(image_loss), rank, ranks)


@on_ranks(2)
def test_two_wrappers_in_one_pass(rank, ranks):
    shared = nn.Linear(4, 4)
    pair = nn.ModuleList(nn.Sequential(shared, nn.Tanh(), nn.Linear(4, 4)) for _ in range(2))
    plain, models = copy.deepcopy(pair), [DDP(module, **TINY_BUCKETS) for module in pair]
    loss = lambda ms, r: ms[r](ms[1 - r](draw(r, 3, 4))).square().mean()
    for _ in range(2):
        pair.zero_grad()
        loss(models, rank).backward()
        assert_averaged(pair, plain, loss, ranks)


@on_ranks(2)
def test_a_wrapper_lasts_as_long_as_its_outputs(rank, ranks):
    plain = copy.deepcopy(module := convnet())
    loss = image_loss(DDP(module), rank)
    gc.collect()
    loss.backward()
    assert_averaged(module, plain, image_loss, ranks)


@on_ranks(2, 4)
def test_uneven_inputs(rank, ranks):
    for divides_by_all in (True, False):
        module = nn.Sequential(convnet(), nn.BatchNorm1d(5, affine=False), nn.Linear(5, 1))
        plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS)
        optimizer, plain_optimizer = (rushlight.optim.SGD(m.parameters(), 0.001) for m in (module, plain))
        with model.join(divide_by_initial_world_size=divides_by_all):
            for step in range(2 * rank):
                optimizer.zero_grad()
                with model.no_sync():
                    image_loss(model, rank, step + 50).backward()
                image_loss(model, rank, step).backward()
                optimizer.step()
        for step in range(2 * (ranks - 1)):
            plain_optimizer.zero_grad()
            training = [r for r in range(ranks) if step < 2 * r]
            total = sum(image_loss(plain, r, step) + image_loss(plain, r, step + 50) for r in training)
            (total / (ranks if divides_by_all else len(training))).backward()
            plain_optimizer.step()
        assert_close(list(module.parameters()), list(plain.parameters()), rtol=1e-3, atol=1e-4)
        assert module[1].num_batches_tracked == 4 * (ranks - 1)

    with pytest.raises(RuntimeError, match="exhausted their inputs"), model.join(throw_on_early_termination=True):
        for _ in range(1 + rank):
            image_loss(model, rank).backward()


@on_ranks(2)
def test_buffers_come_from_the_last_rank_within_a_join(rank, ranks):
    model = DDP(nn.BatchNorm1d(1, momentum=0.5))
    with model.join():
        for _ in range(2):
            model(rushlight.full((2, 1), 8.0 if rank else 4.0)).sum().backward()
    assert model.module.running_mean.item() == 6


@on_ranks(2)
def test_communication_hooks(rank, ranks):
    def by_hand(calls, bucket):
        calls.append(bucket.is_last())
        for grad, parameter in zip(bucket.gradients(), bucket.parameters(), strict=True):
            assert grad.shape == parameter.shape
            grad.view(-1).div_(ranks)
        work = distributed.all_reduce(bucket.buffer().clone(), async_op=True)
        return work.get_future().then(lambda done: done.value()[0])

    calls, hooks = [], default_hooks
    for state, hook, dtype in [
        (calls, by_hand, None),
        (None, hooks.allreduce_hook, None),
        (distributed.group.WORLD, hooks.fp16_compress_hook, rushlight.float16),
        (None, hooks.bf16_compress_hook, rushlight.bfloat16),
        (None, lambda state, bucket: hooks.fp16_compress_hook(state, bucket), rushlight.float16),
        (None, hooks.fp16_compress_wrapper(hooks.allreduce_hook), rushlight.float16),
        (None, hooks.bf16_compress_wrapper(hooks.allreduce_hook), rushlight.bfloat16),
    ]:
        module = convnet()
        plain, model = copy.deepcopy(module), DDP(module, **TINY_BUCKETS)
        model.register_comm_hook(state, hook)
        image_loss(model, rank).backward()
        error = {"rtol": 0, "atol": rushlight.finfo(dtype).eps / 2} if dtype else {}
        assert_averaged(module, plain, image_loss, ranks, **error)
        assert dtype is None or all(p.grad.equal(p.grad.to(dtype).float()) for p in module.parameters())
    assert len(calls) > 2 and calls.index(True) == len(calls) - 1
    with pytest.raises(RuntimeError, match="only be called once"):
        model.register_comm_hook(None, by_hand)


@on_ranks(2)
def test_a_failed_pass_is_reported_afterwards(rank, ranks):
    def wrong_size(state, bucket):
        (future := rushlight.futures.Future()).set_result(rushlight.ones(1))
        return future

    for hook, error, message in [(wrong_size, ValueError, "like its bucket"), (print, TypeError, "return a Future")]:
        model = DDP(convnet())
        model.register_comm_hook(None, hook)
        with pytest.raises(error, match=message):
            image_loss(model, rank).backward()
        with pytest.raises(RuntimeError, match="out of step"):
            image_loss(model, rank)


@on_ranks(2)
def test_copies(rank, ranks):
    model, plain = check_steps(convnet(), image_loss, rank, ranks)
    if rank == 1:
        with rushlight.no_grad():
            assert_close(image_loss(copy.deepcopy(model), 0), image_loss(plain, 0))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.zero_grad()
        image_loss(twin, rank).backward()
        assert_averaged(twin.module, plain, image_loss, ranks)


@on_ranks(4)
def test_subgroups(rank, ranks):
    groups = [distributed.new_group(members) for members in ([0, 2], [1, 3])]
    check_steps(convnet(), lambda m, r, s: image_loss(m, r, s + rank % 2), rank // 2, 2, process_group=groups[rank % 2])
    with pytest.raises(ValueError, match="that this rank belongs to"):
        DDP(convnet(), process_group=groups[1 - rank % 2])


@on_ranks(2, 4)
def test_models_that_differ_are_refused_on_every_rank(rank, ranks):
    def with_buffer(module):
        module.register_buffer("extra", rushlight.ones(2))
        return module

    for other, message in [
        (nn.Linear(4, 2), r"rank 0 has 'weight' \(float32 \[4, 2\]\), rank 1 has 'weight' \(float32 \[2, 4\]\)"),
        (nn.Linear(2, 4, bias=False), "rank 1 has nothing more"),
        (nn.Linear(2, 4).double(), "float64"),
        (nn.Linear(2, 4).requires_grad_(False), "without gradients"),
        (with_buffer(nn.Linear(2, 4)), "rank 0 has nothing more, rank 1 has 'extra'"),
    ]:
        with pytest.raises(RuntimeError, match=f"models differ.*{message}"):
            DDP(other if rank == 1 else nn.Linear(2, 4))


@on_ranks(2)
def test_ignored_parameters_stay_a_ranks_own(rank, ranks):
    module = nn.Linear(2, 2)
    nn.init.constant_(module.bias, rank)
    DDP._set_params_and_buffers_to_ignore_for_model(module, ["bias"])
    (DDP(module)(rushlight.ones(2)).sum() * rank).backward()
    assert module.bias.tolist() == module.bias.grad.tolist() == [rank] * 2
    assert (module.weight.grad == 0.5).all()


@on_ranks(2)
def test_stores(rank, ranks):
    @kvstore.KVStoreBase.register
    class Gathering(kvstore.KVStoreBase):
        rank, num_workers = distributed.get_rank(), ranks

        def broadcast(self, key, value, out, priority=0):
            distributed.broadcast(out.copy_(value), 0)

        def pushpull(self, key, value, out=None, priority=0):
            return distributed.all_reduce(out.copy_(value), async_op=True)

    assert kvstore.create("gathering").type == "gathering"
    check_steps(Mixture(), token_loss, rank, ranks, kvstore="Gathering")

    store = kvstore.create("mpi")
    assert (store.type, store.rank, store.num_workers) == ("mpi", rank, ranks)
    values, outs = [draw([rank, i], 3, 2).T for i in range(2)], [rushlight.empty(2, 3) for _ in range(2)]
    store.pushpull(3, values, outs)
    assert_close(outs, [sum(draw([r, i], 3, 2).T for r in range(ranks) for i in range(2))] * 2)
    assert values[0].equal(draw([rank, 0], 3, 2).T)
    store.broadcast(["a", "b"], values, outs)
    assert_close(outs, [draw([0, i], 3, 2).T for i in range(2)])
    third = rushlight.full((2,), 1 / 3)
    kvstore.create("mpi", compression=rushlight.bfloat16).pushpull("third", third)
    assert third.tolist() == [2 * rushlight.tensor(1 / 3).bfloat16().item()] * 2


def test_a_wrappers_state_without_its_prefix_is_the_modules():
    module = nn.Sequential(nn.BatchNorm1d(2), nn.ModuleDict({"module": nn.Linear(2, 2)}))
    state, expected = DDP(module, kvstore="local").state_dict(), module.state_dict()
    for _ in range(2):
        nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        assert list(state) == list(expected) and state._metadata == expected._metadata
        assert_close(state, expected)


def test_a_process_alone_needs_no_group():
    model, plain = check_steps(convnet(), image_loss, 0, 1, kvstore="local")
    (twin := copy.deepcopy(model)).zero_grad()
    image_loss(twin, 0).backward()
    assert_averaged(twin.module, plain, image_loss, 1)


@pytest.mark.parametrize(
    "error, message, call",
    [
        (ValueError, "init_process_group", lambda: DDP(convnet())),
        (ValueError, "no store named 'other'", lambda: DDP(convnet(), kvstore="other")),
        (TypeError, "KVStoreBase", lambda: DDP(convnet(), kvstore=3)),
        (TypeError, "subclass of KVStoreBase", lambda: kvstore.KVStoreBase.register(int)),
        (ValueError, "built-in", lambda: kvstore.KVStoreBase.register(type("MPI", (kvstore.KVStoreBase,), {}))),
        (NotImplementedError, "does not define rank", lambda: DDP(convnet(), kvstore=kvstore.KVStoreBase())),
        (ValueError, "float16 or bfloat16", lambda: kvstore.create(compression=rushlight.int8)),
        (ValueError, "one shape", lambda: kvstore.create().pushpull(0, rushlight.ones(1), rushlight.ones(2))),
        (ValueError, "an entry for each", lambda: kvstore.create().pushpull([0, 1], [rushlight.ones(1)])),
        (ValueError, "on one GPU", lambda: DDP(convnet(), [0], kvstore="local")),
        (ValueError, "negative", lambda: DDP(convnet(), bucket_cap_mb=-1, kvstore="local")),
        (NotImplementedError, "device_mesh", lambda: DDP(convnet(), device_mesh=1, kvstore="local")),
        (RuntimeError, "lazy", lambda: DDP(nn.LazyLinear(2), kvstore="local")),
        (RuntimeError, "not needed", lambda: DDP(nn.ReLU(), kvstore="local")),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()
