"""What else spans ranks: batch norm, the sharded optimizer, differentiable collectives, `fit` and the metrics."""

import copy
import random
from pathlib import Path

import fashion_mnist_data
import numpy as np
import pytest
from rank_cases import on_ranks, rank_case, results

import rushlight
from rushlight import distributed, metrics, nn, optim, training
from rushlight.distributed.algorithms import Join
from rushlight.distributed.nn import functional as collectives
from rushlight.distributed.optim import ZeroRedundancyOptimizer
from rushlight.nn.parallel import DistributedDataParallel as DDP
from rushlight.testing import assert_close
from rushlight.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset


def draw(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


# The samples of each of three ranks, the rest of the shape, the dtype, the mean of the data, and the layer's options.
NORMS = [
    ((3, 1, 2), (4, 3, 2), "float64", 0, {}),
    ((0, 4, 1), (3,), "float64", 1e6, {"momentum": None}),
    ((2, 0, 0), (2, 5), "float64", 0, {"affine": False, "track_running_stats": False}),
    ((5, 2, 3), (16, 4, 4), "float32", 1e4, {}),
    ((5, 2, 3), (16, 4, 4), "bfloat16", 0, {}),
]


def normalize(fw, case, share, dtype):
    counts, shape, stored, mean, options = case
    x, grad = (fw.from_numpy(draw(i, sum(counts), *shape) + mean * i).to(getattr(fw, stored)) for i in (1, 0))
    x = x[share].to(dtype).requires_grad_()
    kind = nn.SyncBatchNorm if fw is rushlight else fw.nn.BatchNorm2d if x.dim() == 4 else fw.nn.BatchNorm1d
    layer = kind(shape[0], **options, dtype=fw.promote_types(dtype, fw.float32))
    for index, parameter in enumerate(layer.parameters()):
        parameter.detach().copy_(fw.from_numpy(draw(index + 2, shape[0])))
    layer(x * 2)
    (y := layer(x)).backward(grad[share].to(dtype))
    parts = [y, x.grad], [p.grad for p in layer.parameters()], list(layer.buffers())
    return [[tensor.detach().double().numpy() for tensor in part] for part in parts]


@rank_case(3)
def normalized(rank, ranks):
    shares = [slice(sum(case[0][:rank]), sum(case[0][: rank + 1])) for case in NORMS]
    return [normalize(rushlight, c, share, getattr(rushlight, c[2])) for c, share in zip(NORMS, shares, strict=True)]


@pytest.mark.parametrize("index", range(len(NORMS)))
def test_sync_batch_norm_is_pytorchs_batch_norm_of_the_whole_batch(index):
    import torch

    ours = [each[index] for each in results(normalized, 3)]
    by_sample, of_parameters, buffers = normalize(torch, NORMS[index], slice(None), torch.float64)
    tolerance = {"float64": 1e-8, "float32": 2e-5, "bfloat16": 2e-2}[NORMS[index][2]]
    close = lambda a, b: np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
    for i, expected in enumerate(by_sample):
        close(np.concatenate([each[0][i] for each in ours]), expected)
    for i, expected in enumerate(of_parameters):
        close(sum(each[1][i] for each in ours), expected)
    for each in ours:
        for actual, expected in zip(each[2], buffers, strict=True):
            close(actual, expected)


@on_ranks(2)
def test_sync_batch_norm_in_a_wrapped_model(rank, ranks):
    plain = nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(True), nn.Conv2d(4, 3, 3))
    model = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)), bucket_cap_mb=0)
    x = rushlight.randn(6, 2, 7, 7)
    model(x[rank::ranks]).square().mean().backward()
    plain(x).square().mean().backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])
    assert_close(list(model.buffers()), list(plain.buffers()))
    if rank == 0:
        assert_close(model.module.eval()(x), plain.eval()(x))

    with pytest.raises(ValueError, match="more than 1 value per channel"):
        nn.SyncBatchNorm(2)(rushlight.ones(rank, 2))
    layer = nn.SyncBatchNorm(2)
    layer(rushlight.ones(0, 2, requires_grad=True)).sum().backward()
    assert layer.running_var.tolist() == [1, 1] and layer.weight.grad.tolist() == [0, 0]
    with pytest.raises(RuntimeError, match=r"running_mean of shape \[3\]"):
        layer(rushlight.ones(4, 3))
    with pytest.raises(NotImplementedError, match="second derivative"):
        rushlight.autograd.grad(layer(x).sum(), layer.weight, create_graph=True)


def network():
    rushlight.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))


def groups_of(module):
    return [{"params": [module[0].weight], "lr": 0.02}, {"params": [*module[2].parameters(), module[0].bias]}]


def step(model, optimizer, seeds):
    optimizer.zero_grad()
    sum(model(rushlight.from_numpy(draw(seed, 5, 4)).float()).square().mean() / len(seeds) for seed in seeds).backward()
    optimizer.step()


@on_ranks(2, 3)
def test_the_sharded_optimizer_steps_and_resumes_as_the_whole_one(rank, ranks):
    plain, model = network(), DDP(network())
    whole = optim.AdamW(groups_of(plain), lr=0.01)
    first, second = groups_of(model.module)
    sharded = ZeroRedundancyOptimizer([first], optim.AdamW, lr=0.01)
    sharded.add_param_group(second)
    schedulers = [optim.lr_scheduler.OneCycleLR(each, [0.02, 0.01], 8) for each in (whole, sharded)]

    def advance(steps):
        for number in steps:
            step(plain, whole, [[r, number] for r in range(ranks)])
            step(model, sharded, [[rank, number]])
            for scheduler in schedulers:
                scheduler.step()
        assert_close(list(model.parameters()), list(plain.parameters()))

    advance(range(3))
    distributed.all_reduce(held := rushlight.tensor(len(sharded.optim.state)))
    assert held == 4 > len(sharded.optim.state)
    with pytest.raises(RuntimeError, match="consolidate_state_dict"):
        sharded.state_dict()
    sharded.consolidate_state_dict(to=1)
    distributed.broadcast_object_list(saved := [sharded.state_dict() if rank == 1 else None], 1)
    assert saved[0]["param_groups"] == whole.state_dict()["param_groups"]
    assert_close(saved[0]["state"], whole.state_dict()["state"])

    sharded, schedulers = ZeroRedundancyOptimizer(groups_of(model.module), optim.AdamW, lr=5.0), []
    sharded.load_state_dict(saved[0])
    advance(range(3, 6))


@on_ranks(2)
def test_the_sharded_optimizer_with_uneven_inputs(rank, ranks):
    plain, model = network(), DDP(network())
    whole = optim.Adam(plain.parameters(), 0.01)
    sharded = ZeroRedundancyOptimizer(model.parameters(), optim.Adam, lr=0.01)
    with Join([model, sharded], divide_by_initial_world_size=False):
        for number in range(4 - 2 * rank):
            step(model, sharded, [[rank, number]])
    for number in range(4):
        step(plain, whole, [[r, number] for r in range(ranks) if number < 4 - 2 * r])
    assert_close(list(model.parameters()), list(plain.parameters()))


@on_ranks(3)
def test_gradients_pass_through_collectives(rank, ranks):
    empty = lambda *shape: rushlight.empty(shape, dtype=rushlight.float64)
    average = distributed.ReduceOp.AVG
    for across, alone in [
        (collectives.all_reduce, lambda xs, r: sum(xs)),
        (lambda x: collectives.all_reduce(x, average), lambda xs, r: sum(xs) / ranks),
        (lambda x: collectives.broadcast(x, 1), lambda xs, r: xs[1]),
        (lambda x: rushlight.cat(collectives.all_gather(x)), lambda xs, r: rushlight.cat(xs)),
        (lambda x: collectives.reduce(x, 1), lambda xs, r: sum(xs) if r == 1 else xs[r].detach()),
        (lambda x: rushlight.cat(collectives.gather(x, 2)), lambda xs, r: rushlight.cat(xs) * (r == 2)),
        (lambda x: collectives.scatter(x.unbind(), 1), lambda xs, r: xs[1][r]),
        (lambda x: collectives.reduce_scatter(empty(2), x.unbind(), average), lambda xs, r: sum(xs)[r] / ranks),
        (lambda x: collectives.all_to_all_single(empty(3, 2), x), lambda xs, r: rushlight.stack([x[r] for x in xs])),
        (lambda x: collectives.all_to_all([empty(2) for _ in x], x.unbind())[2], lambda xs, r: xs[2][r]),
    ]:
        xs = [rushlight.from_numpy(draw(r, 3, 2)).requires_grad_() for r in range(ranks)]
        loss = lambda y, r: (y * (r + 1)).sin().sum()
        assert_close(y := across(xs[rank]), alone(xs, rank))
        [grad] = rushlight.autograd.grad(loss(y, rank), xs[rank], create_graph=True)
        total = sum(loss(alone(xs, r), r) for r in range(ranks)) + 0 * sum(xs).square().sum()
        grads = rushlight.autograd.grad(total, xs, create_graph=True)
        assert_close(grad, grads[rank])
        second = rushlight.autograd.grad(sum(g.square().sum() for g in grads), xs[rank])
        assert_close(rushlight.autograd.grad(grad.square().sum(), xs[rank]), second)
    with pytest.raises(NotImplementedError, match="sum or an average"):
        collectives.all_reduce(xs[0], distributed.ReduceOp.MAX)


def samples(count, seed=0):
    x = rushlight.from_numpy(draw(seed, count, 4)).float()
    return TensorDataset(x, x[:, :3].argmax(1))


def shares(dataset, batch, shuffle=False):
    return DataLoader(dataset, batch, sampler=DistributedSampler(dataset, shuffle=shuffle))


def all_metrics():
    kinds = metrics.Accuracy, metrics.F1, metrics.MatthewsCorrelation, metrics.Perplexity, metrics.ROCAUC
    return {kind.__name__: kind() for kind in kinds} | {"top": metrics.TopKAccuracy(2)}


def fit(model, data, **options):
    options = {"epochs": 3, "handlers": []} | options
    optimizer = options.pop("optimizer", None) or optim.SGD(model.parameters(), 0.1, momentum=0.9)
    return rushlight.fit(model, data, optimizer, nn.functional.cross_entropy, **options)


@on_ranks(2, 3)
def test_fit_gives_every_rank_the_history_of_one_process(rank, ranks):
    # Neither number of ranks divides these, and with one sample some ranks have none.
    for held_out in (samples(25, 1), samples(1, 1)):
        lines, options = [], {"validation": shares(held_out, 4), "metrics": all_metrics()}
        history = fit(
            DDP(network()), shares(samples(48), 12 // ranks), handlers=[training.Logger(lines.append)], **options
        )
        expected = fit(
            network(), DataLoader(samples(48), 12), validation=DataLoader(held_out, 7), metrics=all_metrics()
        )
        for ours, theirs in zip(history, expected, strict=True):
            assert ours == pytest.approx(theirs, rel=1e-5, nan_ok=True)
        assert len(lines) == (0 if rank else 3)
        assert len(list(options["validation"].sampler)) == len(options["validation"].sampler)


@on_ranks(2)
def test_a_metric_across_ranks(rank, ranks):
    x, y = samples(21).tensors
    scores = x[:, :3] + x[:, 3:] * x[:, 1:]
    for own, whole in zip(all_metrics().values(), all_metrics().values(), strict=True):
        own.update(scores[rank::ranks], y[rank::ranks])
        whole.update(scores, y)
        before = own.compute()
        assert own.across_ranks().compute() == pytest.approx(whole.compute())
        assert own.compute() == before


class StopAt(training.Handler):
    def __init__(self, step):
        self.step, self.seen = step, 0

    def on_batch_end(self, run):
        self.seen += run.rank + 1
        if run.step == self.step and run.rank == 1:
            run.stop()

    def state_dict(self):
        return {"seen": self.seen}


@on_ranks(2)
def test_restarting_from_a_checkpoint_equals_an_unbroken_run(rank, ranks):
    def run(path, stop, seed, sharded):
        rushlight.manual_seed(seed + rank), random.seed(seed + rank)
        module = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 3))
        model = DDP(module, forward_sync_buffers=not sharded)
        optimizer = ZeroRedundancyOptimizer(model.parameters(), optim.Adam) if sharded else None
        # The other rank's path is never used, as on a host with other files.
        handlers = [stopper := StopAt(stop), training.Checkpoint(Path(f"{rank}/{path}{sharded}.pt"))]
        history = fit(
            model,
            shares(samples(40), 5, shuffle=True),
            optimizer=optimizer,
            validation=shares(samples(9, 1), 4),
            metrics={"accuracy": metrics.Accuracy()},
            forward=lambda model, batch: (model(batch[0] + random.random()), batch[1]),
            handlers=handlers,
            resume=True,
        )
        return history, module.state_dict(), stopper.seen

    for sharded in (False, True):
        history, weights, seen = run("unbroken", None, 0, sharded)
        assert len(run("broken", 6, 0, sharded)[0]) == 1
        assert len(run("broken", 8, 10, sharded)[0]) == 1
        resumed = run("broken", None, 20, sharded)
        assert (resumed[0], resumed[2]) == (history, seen)
        assert_close(resumed[1], weights, rtol=0, atol=0)
    assert not Path("1").exists()
    assert list(rushlight.load("0/brokenTrue.pt")["model"]) == list(weights)


@on_ranks(2)
def test_a_run_changes_its_number_of_ranks_between_epochs(rank, ranks):
    alone, path = DataLoader(samples(48), 12), f"alone{rank}.pt"
    fit(plain := network(), alone)
    fit(network(), alone, epochs=1, handlers=[training.Checkpoint(path)])
    fit(DDP(network()), shares(samples(48), 6), epochs=2, resume=path, handlers=[training.Checkpoint("together.pt")])
    fit(module := network(), alone, resume="together.pt")
    assert_close(module.state_dict(), plain.state_dict())
    fit(DDP(network()), shares(samples(48), 6), handlers=[StopAt(2), training.Checkpoint("halfway.pt")])
    with pytest.raises(ValueError, match="middle of an epoch on 2 ranks"):
        fit(network(), alone, resume="halfway.pt")


@on_ranks(2)
def test_ranks_stop_early_together(rank, ranks):
    # One rank's share gets better and the other's worse.
    x, y = samples(20, 1).tensors
    held_out = [(x, (y + rank) % 3)]
    stopping = training.EarlyStopping(patience=2, restore_best=True)
    history = fit(model := DDP(network()), shares(samples(48), 6), epochs=50, validation=held_out, handlers=[stopping])
    distributed.all_gather_object(histories := [None] * ranks, history)
    assert histories[0] == histories[1] and 2 < len(history) < 50
    distributed.all_reduce(loss := nn.functional.cross_entropy(model.module(x), held_out[0][1]).detach() / ranks)
    assert loss.item() == pytest.approx(min(epoch["val_loss"] for epoch in history))


@on_ranks(2)
def test_fit_refuses_what_would_hang_or_drift(rank, ranks):
    batch = samples(4).tensors
    with pytest.raises(ValueError, match="rank 0 has run out of batches, but rank 1 has more"):
        fit(DDP(network()), [batch] * (2 + rank))
    model, outside = DDP(network()), nn.Parameter(rushlight.ones(2))
    with pytest.raises(ValueError, match="outside DistributedDataParallel"):
        fit(model, [batch], optimizer=optim.SGD([*model.parameters(), outside]))

    class Count(metrics.Metric):
        def reset(self):
            self.count = 0

    with pytest.raises(NotImplementedError, match="Count does not define merge"):
        fit(model, [batch], metrics={"count": Count()})

    class Backwards(DistributedSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    with pytest.warns(UserWarning, match="counts twice"):
        fit(model, [batch], validation=DataLoader(held_out := samples(3), sampler=Backwards(held_out)))


def train_on_fashion_mnist():
    import fashion_mnist

    rushlight.manual_seed(0)
    train_set, test_set = fashion_mnist_data.load()
    _, curves = fashion_mnist.train(Subset(train_set, range(5000)), Subset(test_set, range(1001)), epochs=1)
    return curves.losses, curves.history[-1]["val_accuracy"]


@rank_case(2)
def trained_on_fashion_mnist(rank, ranks):
    for turn in range(ranks):
        if turn == rank:
            fashion_mnist_data.load()
        distributed.barrier()
    return train_on_fashion_mnist()


def test_two_ranks_reach_the_accuracy_of_one_on_fashion_mnist():
    _, alone = train_on_fashion_mnist()
    first, second = results(trained_on_fashion_mnist, 2)
    losses, accuracy = first
    assert first == second
    assert np.mean(losses[-5:]) < losses[0] / 3
    assert accuracy > max(alone - 0.03, 0.7)
