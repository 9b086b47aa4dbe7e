"""The profiler times kernels on their own streams, and follows the caching allocator."""

import json

from gpu import sample, two_devices

import rushlight as torch
from rushlight import cuda
from rushlight.profiler import DeviceType, ProfilerActivity, profile

BOTH = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
# In microseconds: how far a GPU's clock may be from the host's.
SLACK = 5000


def kernels(profiled):
    return [event for event in profiled.events() if event.device_type is DeviceType.CUDA]


def test_each_kernel_follows_its_launch_and_the_kernel_before():
    x = sample(64, 64).cuda()
    with profile(activities=BOTH) as profiled:
        (x @ x).relu().sum()
        cuda.synchronize()
    found, launches = kernels(profiled), {event.name: event for event in profiled.events()}
    assert [event.name for event in found] == ["cuda::matmul", "cuda::relu", "cuda::sum"]
    for kernel, later in zip(found, found[1:], strict=False):
        assert kernel.time_range.start < kernel.time_range.end <= later.time_range.start + 1
    launch = next(event for event in profiled.events() if event.kernels)
    assert launch.device_time_total == found[0].device_time_total > 0
    assert launch.time_range.start - SLACK < found[0].time_range.start
    assert found[-1].time_range.end < launches["cudaDeviceSynchronize"].time_range.end + SLACK


def test_each_stream_has_a_track(tmp_path):
    x, side = sample(100).cuda(), cuda.Stream()
    side.wait_stream(cuda.current_stream())
    with profile(activities=BOTH) as profiled:
        x.exp()
        with cuda.stream(side):
            x.neg()
        x.abs()
    profiled.export_chrome_trace(str(tmp_path / "trace.json"))
    tracks = {
        entry["name"]: entry.get("tid") for entry in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    assert tracks["cuda::exp"] == tracks["cuda::abs"] != tracks["cuda::neg"]


@two_devices
def test_each_kernel_names_its_device():
    pair = [sample(9).to(f"cuda:{index}") for index in range(2)]
    with profile(activities=BOTH) as profiled:
        pair[1].exp(), pair[0].exp()
    assert sorted(event.device_index for event in kernels(profiled)) == [0, 1]


def test_a_capture_is_not_timed_but_its_replay_is():
    x, graph = torch.zeros(9, device="cuda"), cuda.CUDAGraph()
    with profile(activities=BOTH) as profiled:
        with cuda.graph(graph):
            x.add_(1)
        graph.replay(), graph.replay()
    assert [event.name for event in kernels(profiled)] == ["cuda::cudaGraphLaunch"] * 2
    assert x.tolist() == [2] * 9


def test_without_the_activity_nothing_is_timed():
    x = sample(9).cuda()
    with profile(activities=[ProfilerActivity.CPU]) as profiled:
        x.exp()
    assert profiled.events() and not kernels(profiled)


def test_the_peak_is_the_allocators():
    model, x = torch.nn.Sequential(torch.nn.Linear(50, 300), torch.nn.ReLU()).cuda(), sample(40, 50).cuda()
    before = cuda.memory_allocated()
    cuda.reset_peak_memory_stats()
    with profile(activities=BOTH, profile_memory=True) as profiled:
        model(x).sum().backward()
    assert profiled.memory("cuda:0").peak == cuda.max_memory_allocated() > before
