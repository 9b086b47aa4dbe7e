"""What a tensor on a GPU can do besides operators, and the rest of `rushlight.cuda`."""

import copy
import io
import pickle
import warnings

import pytest
from both import in_hidden_layout, run_script
from gpu import assert_close, backend, sample, simulated_only

import rushlight as torch
from rushlight import cuda
from rushlight.nn import functional as F

VIEWS = {
    "plain": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 3, 1),
    "gapped": lambda x: x[:, 1:, ::2],
    "expanded": lambda x: x[:1].expand(3, -1, -1, -1),
    "hidden": lambda x: in_hidden_layout(x.cpu()).to(x.device),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_layout_crosses_in_both_directions(view):
    want = view(sample(2, 3, 4, 5))
    there = view(sample(2, 3, 4, 5).cuda())
    assert want.cuda().stride() == want.clone().stride() == there.cpu().stride()
    for got in (want.cuda(), there, there.to("cpu", torch.float64), want.to("cuda", torch.float64)):
        assert got.tolist() == want.tolist()
    for target, source in (("cuda", want), ("cpu", there)):
        wide = torch.zeros(*want.shape, 2, dtype=torch.float64, device=target)
        wide[..., 1].copy_(source)
        assert wide.sum(-1).tolist() == want.tolist()


def test_reading_on_the_host():
    x = torch.tensor([[1.5, -2.0]], device="cuda")
    assert repr(x) == "tensor([[ 1.5000, -2.0000]], device='cuda:0')"
    assert (x[0, 1].item(), float(x.sum()), bool(x[0, 0]), f"{x[0, 0]:.2f}") == (-2, -0.5, True, "1.50")
    assert (x.is_cuda, x.get_device(), x.type()) == (True, 0, "torch.cuda.FloatTensor")
    assert x.numpy(force=True).tolist() == torch.tensor([x[0, 0], x[0, 1]]).view(1, 2).tolist() == [[1.5, -2]]
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.numpy()


def test_only_numbers_and_indices_may_stay_on_the_cpu():
    x = sample(4, 3).cuda()
    assert_close(x * torch.tensor(2.0), sample(4, 3) * 2)
    assert_close(x[torch.tensor([2, 0]), [1, 1]], sample(4, 3)[[2, 0], 1])
    with pytest.raises(RuntimeError, match="same device.*cuda:0 and cpu"):
        x + torch.ones(3)
    with pytest.raises(RuntimeError, match="no cuda:99"):
        x.to("cuda:99")


def test_saving_and_copying_keep_the_device_and_the_sharing(tmp_path):
    base = in_hidden_layout(sample(2, 3, 4)).cuda()
    torch.save([base, base[1]], file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    for whole, part in (loaded, copy.deepcopy([base, base[1]])):
        assert whole.device == base.device and whole.tolist() == base.tolist()
        assert whole.zero_() is whole and not part.any()
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu")[0].is_cpu
    torch.safetensors.save_file({"x": base.transpose(0, 1)}, tmp_path / "x")
    again = torch.safetensors.load_file(tmp_path / "x", "cuda")["x"].transpose(0, 1)
    for tensor in (again, pickle.loads(pickle.dumps(base))):
        assert tensor.is_cuda and tensor.tolist() == sample(2, 3, 4).tolist()


def test_dlpack_shares_memory_and_orders_the_streams():
    x = torch.ones(5, device="cuda").mul_(3)
    assert x.__dlpack_device__() == (2, 0)
    side = cuda.Stream()
    capsule = x.__dlpack__(stream=side.cuda_stream)
    with side:
        assert torch.from_dlpack(capsule).tolist() == [3] * 5
        shared = torch.from_dlpack(x)
        assert (shared.device, shared.data_ptr(), shared.tolist()) == (x.device, x.data_ptr(), [3] * 5)


def test_generators():
    torch.manual_seed(5)
    state, on_cpu = cuda.get_rng_state(), torch.get_rng_state()
    first, second = (torch.rand(4, device="cuda").tolist() for _ in range(2))
    assert first != second and cuda.initial_seed() == 5 and torch.equal(on_cpu, torch.get_rng_state())
    cuda.set_rng_state(state)
    with torch.random.fork_rng():
        assert torch.rand(4, device="cuda").tolist() == first
    assert torch.rand(4, device="cuda").tolist() == first
    own = pickle.loads(pickle.dumps(torch.Generator("cuda").manual_seed(5)))
    assert own.device == torch.device("cuda:0") and torch.rand(4, device="cuda", generator=own).tolist() == first
    with pytest.raises(RuntimeError, match="generator for cuda"):
        torch.rand(4, device="cuda", generator=torch.Generator())


def test_checkpointing_repeats_the_gpus_dropout():
    x = torch.ones(64, device="cuda", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(F.dropout, x, use_reentrant=False)
    y.sum().backward()
    assert torch.equal(x.grad, y)


def test_memory_is_counted_limited_and_given_back():
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    before, reserved = cuda.memory_allocated(), cuda.memory_reserved()
    x = torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
    assert cuda.memory_allocated() - before == 40 << 20 and "allocated_bytes" in cuda.memory_summary()
    del x
    assert cuda.memory_allocated() == before == cuda.max_memory_allocated() - (40 << 20)
    cuda.empty_cache()
    assert cuda.memory_reserved() == reserved
    with pytest.raises(cuda.OutOfMemoryError, match="CUDA out of memory. Tried to allocate 4096.00 GiB. cuda:0 has"):
        torch.empty(1 << 40, device="cuda")
    cuda.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(cuda.OutOfMemoryError, match="may use 0 bytes"):
            torch.empty(100 << 20, device="cuda")
    finally:
        cuda.set_per_process_memory_fraction(1.0)


def test_an_operator_without_a_kernel_warns_once_and_is_right():
    script = """
        import warnings, rushlight as torch
        x = torch.arange(40000.0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [torch.fft.rfft(x.cuda()) for _ in range(2)]
        assert results[1].is_cuda and torch.equal(results[1].cpu(), torch.fft.rfft(x))
        print(*(warning.message for warning in caught), sep="\\n")
    """
    [message] = run_script(script).splitlines()
    assert "has no CUDA kernel, so it runs on the CPU" in message


def test_tf32_follows_the_switches():
    a, images, weight = sample(64, 64), sample(2, 32, 8, 8), sample(32, 32, 3, 3)

    def errors():
        pairs = (a.cuda() @ a.cuda(), a @ a), (F.conv2d(images.cuda(), weight.cuda()), F.conv2d(images, weight))
        return [(got.cpu() - want).abs().max().item() > 1e-3 for got, want in pairs]

    assert errors() == [False, False]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    try:
        assert torch.get_float32_matmul_precision() == "high"
        # A real library is free to be exact all the same.
        assert errors() == [True, True] or not backend.is_simulated()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert not torch.backends.cuda.matmul.allow_tf32 and not errors()[0]


def test_benchmarking_engines_gives_the_same_result():
    images, weight = sample(2, 4, 9, 9), sample(6, 4, 3, 3)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=True, allow_tf32=False):
        assert_close(F.conv2d(images.cuda(), weight.cuda()), F.conv2d(images, weight))


def test_views_that_are_not_aligned_reach_the_libraries_rightly():
    def compute(device):
        x = sample(1 + 2 * 4 * 3 * 3).to(device)[1:].view(2, 3, 3, 4).permute(0, 3, 1, 2)
        bias = sample(5).to(device)[1:]
        return (
            F.conv2d(x, x),
            F.batch_norm(x, None, None, bias, bias, True),
            F.linear(x[0, :, 0].T, x[0, :, 0] @ x[0, :, 1].T, bias),
        )

    for got, want in zip(compute("cuda"), compute("cpu"), strict=True):
        assert_close(got, want)


def test_a_batch_of_products_may_be_less_aligned_than_its_first():
    def compute(x):
        matrices = x[:, :64].unflatten(1, (8, 8))
        return matrices @ matrices

    assert_close(compute(sample(3, 65).cuda()), compute(sample(3, 65)))


def test_cudnn_finds_the_libraries_that_it_opens_itself():
    script = """
        import rushlight as torch
        x = torch.ones(1, 1, 2, 2).cuda()
        torch.nn.functional.avg_pool2d(x, 2)
        maps = open("/proc/self/maps").read()
        print("libcublasLt" in maps, "libnvrtc-builtins" in maps)
    """
    # The second run compiles nothing of ours.
    assert [run_script(script) for _ in range(2)] == ["True True"] * 2


@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_a_sequence_may_be_longer_than_cudnn_takes():
    model, x = torch.nn.RNN(1, 1).requires_grad_(False), sample(65536, 1, 1)
    want = model(x)[0]
    assert_close(model.cuda()(x.cuda())[0], want)
    assert "_recurrent_layer" in dict(backend.cpu_detours())


def test_autocast_has_the_gpus_own_lists():
    x = sample(4, 4).cuda()
    with torch.autocast("cuda"), warnings.catch_warnings(action="error"):
        low = x @ x
        assert low.dtype == low.relu().dtype == torch.float16 and (x.cpu() @ x.cpu()).dtype == torch.float32
        assert {y.dtype for y in (low.softmax(0), low.sum(), low.exp(), low**2, F.layer_norm(low, [4]))} == {
            torch.float32
        }
    with torch.autocast("cpu"):
        assert x.cpu().bfloat16().softmax(0).dtype == torch.bfloat16


@simulated_only
def test_the_simulation_says_that_it_is_one():
    assert "not a GPU" in cuda.get_device_name()
    script = """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            from rushlight.__main__ import main
        print(main(["bench", "--device", "cuda"]), caught[0].message)
    """
    assert run_script(script).startswith("2 RUSHLIGHT_CUDA_SIMULATE is set")


def test_without_a_gpu_all_else_works_and_moving_says_why():
    script = """
        import rushlight as torch
        assert not any(name in open("/proc/self/maps").read() for name in ("libcu", "libnccl", "libnvrtc"))
        torch.manual_seed(0), torch.cuda.empty_cache()
        assert not torch.cuda.is_available() and torch.cuda.memory_allocated() == 0 and torch.ones(2).sum() == 2
        for move in (torch.ones(1).cuda, torch.ones(1).pin_memory, torch.cuda.Stream):
            try:
                move()
            except RuntimeError as error:
                print(str(error).splitlines()[0])
    """
    lines = run_script(script, RUSHLIGHT_CUDA_SIMULATE="0", CUDA_VISIBLE_DEVICES="").splitlines()
    assert len(lines) == 3 and all("CUDA is not available: " in line for line in lines)


def test_a_forked_child_is_told_to_spawn():
    script = """
        import os, rushlight as torch
        x, pinned = torch.ones(1, device="cuda"), torch.ones(1).pin_memory()
        if os.fork() == 0:
            try:
                torch.manual_seed(1)
                del pinned
                x + 1
            except RuntimeError as error:
                del x
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "'spawn'" in run_script(script)
