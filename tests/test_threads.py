import os

import numpy as np
import pytest
from both import run_script
from installation import needs_usual_build
from oracle import engine

import rushlight


def test_the_thread_count_follows_the_affinity_mask():
    pin = "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})"
    assert run_script(f"{pin}; import rushlight; print(rushlight.get_num_threads())") == "1"


def test_omp_num_threads_overrides_the_core_count():
    assert run_script("import rushlight; print(rushlight.get_num_threads())", OMP_NUM_THREADS="3") == "3"


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_an_impossible_thread_count_raises(count):
    with pytest.raises(RuntimeError, match=str(count)):
        rushlight.set_num_threads(count)


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=2", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_no_work_is_lost_when_openmp_starts_fewer_threads_than_asked(setting):
    code = """
import rushlight
rushlight.set_num_threads(rushlight.get_num_threads() + 3)
rushlight._C._force_engine("onednn")
weight = rushlight.ones(32, 8, 3, 3, requires_grad=True)
rushlight.conv2d(rushlight.ones(4, 8, 32, 32), weight).sum().backward()
square = rushlight.ones(300, 300)
print(set(weight.grad.flatten().tolist()), set((square @ square).flatten().tolist()))
"""
    name, value = setting.split("=")
    assert run_script(code, **{name: value}) == "{3600.0} {300.0}"


def test_asking_for_the_instruction_set_does_not_lift_its_cap():
    # The baseline has no fused multiply-add, so a better instruction set would round differently.
    code = """
import rushlight
rushlight.manual_seed(0)
x = rushlight.randn(50, 40)
before = rushlight.nn.functional.batch_norm(x, None, None, training=True)
rushlight.backends.cpu.get_cpu_capability()
print(rushlight.equal(before, rushlight.nn.functional.batch_norm(x, None, None, training=True)))
"""
    assert run_script(code, RUSHLIGHT_MAX_ISA="DEFAULT") == "True"


def test_an_unknown_instruction_set_cap_is_refused():
    with pytest.raises(AssertionError, match=r"(?s)^exit code 1\n.*Error: .*MMX"):
        run_script("import rushlight", RUSHLIGHT_MAX_ISA="MMX")


@needs_usual_build
def test_products_and_convolutions_are_right_on_the_baseline_instruction_set():
    folder = os.path.join(os.path.dirname(__file__), "operators")
    files = [os.path.join(folder, f"test_{name}.py") for name in ("products", "convolution", "arithmetic")]
    check = "import rushlight; assert rushlight.backends.cpu.get_cpu_capability() in ('DEFAULT', 'NEON')"
    code = f"{check}; import pytest; raise SystemExit(pytest.main(['-q', '-p', 'no:cacheprovider', *{files}]))"
    assert " passed" in run_script(code, RUSHLIGHT_MAX_ISA="DEFAULT")


def test_an_error_on_a_worker_thread_reaches_the_caller():
    divisors = np.ones(1_000_000, dtype=np.int64)
    divisors[-1] = 0
    ones = rushlight.ones(1_000_000, dtype=rushlight.int64)
    with engine("automatic", threads=4):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            ones // rushlight.from_numpy(divisors)
        assert (ones // 1).sum().item() == 1_000_000


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_computes():
    code = """
import threading, rushlight
x, started = rushlight.ones(300, 300, requires_grad=True), threading.Event()
def work():
    while True:
        (x @ x).sum().backward()
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert [run_script(code) for _ in range(3)] == ["", "", ""]


def test_the_thread_count_is_the_same_whichever_openmp_loads_first():
    report = "import rushlight; print(rushlight.get_num_threads())"
    assert run_script(f"import numpy, torch; {report}") == run_script(report)


def test_the_spin_setting_does_not_leak_to_other_programs():
    code = "import os, rushlight; print(os.environ.get('GOMP_SPINCOUNT'))"
    assert (run_script(code), run_script(code, GOMP_SPINCOUNT="77")) == ("None", "77")


def test_pytorch_still_loads_after_rushlight():
    assert run_script("import rushlight, torch; print(torch.ones(2).sum().item())") == "2.0"
