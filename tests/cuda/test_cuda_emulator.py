"""The emulator's checks, and the compiler with its cache."""

import pytest
from both import run_script
from gpu import backend, simulated_only

import rushlight as rl

KERNEL = """
#include "cuda/device/team.cuh"
struct Main {{
  struct Parameters {{ int* data; }};
  static constexpr int kMostThreads = 128;
  static void run(const Parameters& p) {{ {} }}
}};
"""
PLAIN = 'extern "C" __global__ void test(int* x) {{ *x = {}; }}'


def run(statements, blocks=1, threads=64):
    data = rl.zeros(blocks, threads, dtype=rl.int32, device="cuda")
    backend.launch_source(KERNEL.format(statements), blocks, threads, data)
    return data.cpu()


def test_threads_meet_in_shuffles_and_shared_memory():
    totals = run("p.data[threadIdx.x] = merge_along_x<int>(threadIdx.x, [](int a, int b) { return a + b; });")
    assert totals.tolist() == [[63 * 64 // 2] * 64]


@simulated_only
def test_a_missing_barrier_shows_in_either_direction():
    found = run(
        "__shared__ int s[64]; s[threadIdx.x] = 1; p.data[blockIdx.x * 64 + threadIdx.x] = s[threadIdx.x ^ 32];", 2
    )
    assert found[:, [0, 32]].tolist() == [[1, -1], [-1, 1]]


@simulated_only
@pytest.mark.parametrize(
    ("statements", "threads", "message"),
    [
        ("if (threadIdx.x < 32) __syncthreads();", 64, "thread 0 waits at the barrier .* thread 32 has ended"),
        ("if (threadIdx.x < 32) __syncthreads();\nelse __syncthreads();", 64, "diverge"),
        ("if (threadIdx.x != 5) value_of_lane(1, 0);", 64, "shuffle .* thread 5 has ended"),
        ("if (threadIdx.x != 5) value_of_lane(1, 0);", 4, "a warp of only 4 threads"),
        ("Vector<int, 4>().store(p.data + 1);", 64, "misaligned"),
        ("Vector<int, 4>().store(p.data + 1);", 256, "cannot have blocks of 256"),
    ],
)
def test_the_emulator_refuses_what_a_gpu_would_get_wrong(statements, threads, message):
    with pytest.raises(RuntimeError, match=message):
        run(statements, threads=threads)
        rl.cuda.synchronize()


@simulated_only
def test_every_address_can_be_checked():
    script = f"""
        import rushlight as rl
        data = rl.ones(3, dtype=rl.int32, device="cuda")
        print(data.sum().item())
        rl._C._cuda.launch_source({KERNEL.format("p.data[0] = p.data[threadIdx.x];")!r}, 1, 4, data)
        try:
            rl.cuda.synchronize()
        except RuntimeError as error:
            print(error)
    """
    total, error = run_script(script, RUSHLIGHT_CUDA_NO_CACHING="1").split("\n", 1)
    assert total == "3" and "in thread 3 of rushlight_test, an address is outside" in error


def test_a_grid_beyond_the_limits_is_refused():
    with pytest.raises(RuntimeError, match="more than a GPU can launch"):
        backend.launch_source(KERNEL.format("Vector<int, 4>().store(p.data + 1);"), 1 << 31, 1, rl.zeros(8).cuda())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path))
    return tmp_path / "cuda"


def test_an_entry_is_kept_for_each_source_and_architecture(cache):
    images = [backend.compile_source(target, PLAIN.format(value)) for target, value in [(80, 1), (90, 1), (90, 2)]]
    assert len(set(images)) == 3 and all(image.startswith(b"\x7fELF") for image in images)
    files = {path: path.stat().st_ino for path in cache.iterdir()}
    assert backend.compile_source(80, PLAIN.format(1)) == images[0]
    assert len(files) == 3 and files == {path: path.stat().st_ino for path in cache.iterdir()}


@pytest.mark.parametrize("damage", [lambda _: b"", lambda good: good[:-9], lambda good: good[:99] + b"?" + good[100:]])
def test_a_damaged_entry_is_made_again(cache, damage):
    image = backend.compile_source(90, PLAIN.format(1))
    [entry] = cache.iterdir()
    good = entry.read_bytes()
    entry.write_bytes(damage(good))
    assert backend.compile_source(90, PLAIN.format(1)) == image and entry.read_bytes() == good


def test_a_cache_that_cannot_be_written_is_harmless(cache):
    cache.write_text("a file where the folder should be")
    assert backend.compile_source(90, PLAIN.format(1)).startswith(b"\x7fELF")


def test_a_gpu_that_is_newer_than_the_compiler_gets_ptx(cache):
    image = backend.compile_source(990, PLAIN.format(1))
    assert b".entry test" in image and image.endswith(b"\0")


def test_the_compiler_says_what_is_wrong(cache):
    with pytest.raises(RuntimeError, match="nonsense"):
        backend.compile_source(90, PLAIN.format("nonsense"))
    with pytest.raises(RuntimeError, match="has the architecture sm_35, but NVRTC"):
        backend.compile_source(35, PLAIN.format(1))
    assert not cache.exists()
