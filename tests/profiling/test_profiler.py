"""What a profile records, against PyTorch's profiler and against counts that the programs imply."""

import contextlib
import itertools
import os
import re
import threading
import time
import warnings

import pytest
import torch
from trace_format import count_names, read_trace

import rushlight
from rushlight import _C, nn, profiler
from rushlight.nn import functional as F
from rushlight.profiler import ProfilerAction, ProfilerActivity, profile, record_function


def rows_of(recorded, **options):
    return {row.key: row for row in recorded.key_averages(**options)}


def train(fw, steps=2, after_step=lambda: None, workers=0):
    layers = fw.nn.Conv2d(3, 4, 3), fw.nn.ReLU(inplace=True), fw.nn.Flatten(), fw.nn.Linear(16, 2)
    # A class of its own, or a model that another test left behind would have the name first.
    model = type("Trained", (fw.nn.Sequential,), {})(*layers)
    optimizer = fw.optim.SGD(model.parameters(), lr=0.1)
    for batch in fw.utils.data.DataLoader(fw.ones(2 * steps, 3, 4, 4), 2, num_workers=workers):
        with fw.profiler.record_function("forward"):
            loss = model(batch).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        after_step()


def test_names_counts_and_shapes_are_pytorchs():
    names = [
        *("ProfilerStep*", "forward", "Optimizer.step#SGD.step", "Optimizer.zero_grad#SGD.zero_grad"),
        *("aten::conv2d", "aten::linear", "aten::relu_", "aten::flatten", "ConvolutionBackward0", "ReluBackward0"),
        *("autograd::engine::evaluate_function: SumBackward0", "torch::autograd::AccumulateGrad"),
        "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
    ]
    seen = []
    for fw in (rushlight, torch):
        plan = fw.profiler.schedule(wait=0, warmup=1, active=2, repeat=1)
        with fw.profiler.profile(schedule=plan, record_shapes=True, with_flops=True) as recorded:
            train(fw, 4, recorded.step)
        rows = rows_of(recorded, group_by_input_shape=True)
        counts = {name: rows_of(recorded)[name].count for name in names}
        convolution = next(event for event in recorded.events() if event.name == "aten::conv2d")
        heading = re.split(r"\s{2,}", recorded.key_averages().table().splitlines()[1].strip())
        row = rows["aten::conv2d"]
        seen.append((counts, row.input_shapes, row.flops, convolution.input_dtypes, heading[:7]))
    assert seen[0] == seen[1]


@pytest.mark.filterwarnings("ignore:Profiler won't be using warmup")
def test_schedules_are_pytorchs():
    names = "wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait"
    for numbers in itertools.product((0, 2), (0, 1), (1, 3), (0, 2), (0, 3), (0, 1)):
        ours, theirs = (fw.profiler.schedule(**dict(zip(names, numbers, strict=True))) for fw in (rushlight, torch))
        assert [ours(step).name for step in range(20)] == [theirs(step).name for step in range(20)], numbers


@pytest.mark.parametrize(
    ("accumulates", "expected"), [(False, [[2, 3], [6, 7], [10]]), (True, [[2, 3], [2, 3, 6, 7], [2, 3, 6, 7, 10]])]
)
def test_each_cycle_is_handed_over(accumulates, expected, tmp_path):
    cycles = []

    def ready(finished):
        cycles.append([int(e.trace_name.split("#")[1]) for e in finished.events() if e.name == "ProfilerStep*"])
        assert rows_of(finished)["aten::neg"].count == len(cycles[-1])
        assert all(e.cpu_parent.key == "ProfilerStep*" for e in finished.events() if e.name == "aten::neg")
        profiler.tensorboard_trace_handler(tmp_path / "logs", "worker", use_gzip=True)(finished)

    x = rushlight.ones(2)
    plan = profiler.schedule(wait=1, warmup=1, active=2)
    with profile(schedule=plan, on_trace_ready=ready, acc_events=accumulates) as recorded:
        for _ in range(10):
            x.neg()
            recorded.step()
        x.neg()
    assert cycles == expected
    traces = sorted((tmp_path / "logs").glob("worker.*.pt.trace.json.gz"))
    assert [count_names(read_trace(path))["aten::neg"] for path in traces] == list(map(len, expected))


def test_the_totals_are_the_sums_of_the_events():
    with profile(record_shapes=True, profile_memory=True, with_modules=True, with_stack=True) as recorded:
        train(rushlight)
    options = {"group_by_stack_n": 2, "group_by_module": True, "include_python_functions": True}
    measures = "count", "cpu_time_total", "self_cpu_time_total", "cpu_memory_usage", "flops", "total_bytes"
    own, summed = (
        {(row.key, row.module, str(row.input_shapes), *row.stack): row for row in source.key_averages(True, **options)}
        for source in (recorded, recorded.events())
    )
    assert own.keys() == summed.keys()
    for key, measure in itertools.product(own, measures):
        assert getattr(own[key], measure) == pytest.approx(getattr(summed[key], measure))
    for event in recorded.events():
        within = sum(child.cpu_time_total for child in event.cpu_children)
        assert event.self_cpu_time_total == pytest.approx(event.time_range.elapsed_us() - within, abs=1e-3)
        assert event.self_cpu_time_total >= 0 and event.kernel_time_total <= event.cpu_time_total
    roots = [event for event in recorded.events() if event.cpu_parent is None]
    assert recorded.self_cpu_time_total == pytest.approx(sum(event.cpu_time_total for event in roots))
    assert recorded.total_average().count == len(recorded.events())


def test_a_range_lies_between_two_readings_of_the_clock():
    with profile() as recorded:
        start = time.monotonic_ns()
        with record_function("sleep"):
            time.sleep(0.002)
        end = time.monotonic_ns()
    assert 2000 <= recorded.events()[0].cpu_time_total <= (end - start) / 1000


def test_backward_nodes_know_their_operator_and_module():
    with profile(with_modules=True) as recorded:
        train(rushlight, 1)
    events = {event.name: event for event in recorded.events()}
    node = events["ConvolutionBackward0"]
    assert node.forward_event.cpu_parent is events["aten::conv2d"]
    assert node.sequence_nr == events["aten::conv2d"].sequence_nr >= 0 and node.fwd_thread == node.thread
    gradient = events["aten::_convolution_weight_gradient"]
    assert (gradient.module, gradient.phase) == ("Trained.0", "backward")
    assert events["aten::linear"].cpu_parent.name == "nn.Module: Trained.3"
    assert "nn.Module: Trained" in rows_of(recorded, include_python_functions=True).keys() - rows_of(recorded).keys()


def attend(is_causal):
    query, key, value = (rushlight.ones(2, 3, 8, 16, requires_grad=True) for _ in range(3))
    return F.scaled_dot_product_attention(query, key, value, is_causal=is_causal)


def leaf(*shape):
    return rushlight.ones(shape, requires_grad=True)


@pytest.mark.parametrize(
    ("compute", "forward", "backward"),
    [
        (lambda: leaf(3, 5) @ leaf(5, 7), 2 * 3 * 5 * 7, 2),
        (lambda: leaf(2, 3, 5) @ leaf(5), 2 * 2 * 3 * 5, 2),
        (lambda: F.linear(leaf(3, 5), leaf(7, 5)), 2 * 3 * 5 * 7, 2),
        (lambda: F.conv2d(leaf(2, 4, 9, 9), leaf(6, 2, 3, 3), stride=2, groups=2), 2 * (2 * 6 * 4 * 4) * 2 * 9, 2),
        (lambda: F.conv_transpose1d(leaf(2, 4, 9), leaf(4, 5, 3), stride=2), 2 * (2 * 4 * 9) * 5 * 3, 2),
        (lambda: attend(False), 2 * 2 * 6 * 64 * 16, 2.5),
        (lambda: attend(True), 2 * 2 * 6 * 36 * 16, 2.5),
        (lambda: nn.LSTM(5, 7)(leaf(4, 3, 5))[0], 2 * 4 * 3 * 4 * 7 * (5 + 7), 2),
        (lambda: leaf(3, 1) * leaf(3, 5).detach(), 15, 2),
    ],
)
def test_floating_point_operations(compute, forward, backward):
    with profile() as recorded:
        result = compute()
    assert sum(row.flops for row in recorded.key_averages()) == forward
    seed = rushlight.ones_like(result)
    with profile() as recorded:
        result.backward(seed)
    assert rows_of(recorded)["autograd::backward"].total_flops == recorded.total_average().flops == backward * forward


@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, rows: F.embedding(rows, table),
        lambda table, rows: table[rows],
        lambda table, rows: table.index_select(0, rows),
        lambda table, rows: table.gather(0, rows[:, None].expand(3, 50)),
    ],
)
def test_a_lookup_counts_only_the_rows_that_it_reads(look_up):
    table, rows = rushlight.ones(1000, 50), rushlight.tensor([5, 7, 900])
    with profile() as recorded, record_function("all"):
        look_up(table, rows)
    assert rows_of(recorded)["all"].total_bytes == 2 * 3 * 50 * 4 + 3 * 8


def test_item_and_custom_functions_are_events():
    def counts(fw):
        class Twice(fw.autograd.Function):
            forward = backward = staticmethod(lambda ctx, x: x * 2)

        with fw.profiler.profile() as recorded:
            loss = Twice.apply(fw.ones(3, requires_grad=True)).sum()
            loss.backward()
            loss.item()
        events = {event.name: event for event in recorded.events()}
        assert events["Twice"].sequence_nr == events["TwiceBackward"].sequence_nr >= 0
        assert events["Twice"].device_type == fw.autograd.DeviceType.CPU
        return [rows_of(recorded)[name].count for name in ("Twice", "TwiceBackward", "aten::item")]

    assert counts(rushlight) == counts(torch)


@pytest.mark.parametrize("fw", [rushlight, torch])
def test_a_loop_that_ends_in_the_warm_up_has_empty_results(fw):
    handed = []
    plan = fw.profiler.schedule(wait=0, warmup=2, active=1)
    with fw.profiler.profile(schedule=plan, on_trace_ready=handed.append) as recorded:
        fw.ones(3)
    assert len(recorded.key_averages()) == len(handed) == 0


def test_the_options_of_pytorchs_tutorial():
    verbose = rushlight._C._profiler._ExperimentalConfig(verbose=True)
    with profile(with_stack=True, experimental_config=verbose) as recorded:
        rushlight.eye(2)
    assert __file__ in rows_of(recorded, group_by_stack_n=5, group_by_overload_name=True)["aten::eye"].stack[0]


def test_a_name_stays_on_its_line():
    name, model = "two\nlines\x1b[31m", nn.Sequential()
    model.add_module(name, nn.Linear(2, 2))
    with profile(with_modules=True, profile_memory=True) as recorded, record_function(name):
        model(rushlight.ones(2))
    for text in (recorded.key_averages(group_by_module=True).table(), recorded.memory().table(-1)):
        assert r"two\nlines\x1b[31m" in text and text.count("two") == text.count(r"two\nlines") and "\x1b" not in text


def test_bytes_and_rates():
    x, row, out = rushlight.ones(100, 50), rushlight.ones(50), rushlight.empty(100, 50)
    with profile(with_flops=True) as recorded:
        rushlight.add(x, row.expand(100, 50), out=out)
        out.copy_(x)
    added, copied = rows_of(recorded)["aten::add"], rows_of(recorded)["aten::copy_"]
    assert (added.total_bytes, copied.total_bytes, copied.flops) == (4 * (2 * 5000 + 50), 4 * 2 * 5000, 0)
    assert added.gflops_per_second == pytest.approx(5000 / (added.cpu_time_total * 1e-6) / 1e9)
    assert f"{added.gigabytes_per_second:.2f}" in recorded.key_averages().table()


def test_layout_conversions_are_counted():
    result = F.conv2d(rushlight.ones(2, 3, 8, 8), rushlight.ones(4, 3, 3, 3))
    with profile() as recorded:
        before = _C._layout_conversions()
        result.numpy()
        result.numpy()
    row = rows_of(recorded)["layout conversion"]
    assert (row.count, row.total_bytes) == (_C._layout_conversions() - before, 2 * result.nbytes) and row.count == 1


def test_the_steps_of_compiled_graphs():
    function, x = rushlight.compile(lambda x: (x @ x).sin() * 2 + 1), rushlight.ones(8, 8)
    with profile() as recorded:
        function(x)
        function(x)
    rows = rows_of(recorded)
    assert (rows["compiled graph"].count, rows["compiling"].count, rows["compiled::_fused"].count) == (2, 1, 2)
    assert rows["aten::sin"].kernel_time_total == 0 < rows["compiled graph"].kernel_time_total
    assert recorded.total_average().flops == rows["compiled graph"].total_flops == 2 * (2 * 8**3 + 3 * 64)


def test_waits_for_workers():
    with profile(profile_memory=True) as recorded:
        train(rushlight, 3, workers=1)
    rows = rows_of(recorded)
    assert rows["enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"].count == 4
    assert "aten::stack" not in rows


def test_an_inherited_step_counts_once():
    class Mine(rushlight.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, calls = Mine([leaf(2)], lr=1), []
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    with profile() as recorded:
        assert optimizer.step(closure=lambda: 7) == 7
    assert [(e.name, e.count) for e in recorded.events() if "Optimizer" in e.name] == [("Optimizer.step#Mine.step", 1)]
    assert calls == [1]


def test_all_threads_are_recorded(tmp_path):
    barrier = threading.Barrier(4)

    @record_function("work")
    def work():
        x = rushlight.ones(200, 200)
        barrier.wait()
        for _ in range(50):
            x = x.neg()

    with profile(profile_memory=True, with_stack=True) as recorded:
        for _ in range(2):
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    negations = [event for event in recorded.events() if event.name == "aten::neg"]
    assert len(negations) == 400 and len({event.thread for event in negations}) == 8
    assert all(event.cpu_parent.name == "work" and event.cpu_parent.thread == event.thread for event in negations)
    recorded.export_chrome_trace(tmp_path / "trace.json")
    assert count_names(read_trace(tmp_path / "trace.json"))["work"] == 8


def test_starting_and_stopping_beside_a_busy_thread():
    done, x = threading.Event(), rushlight.ones(300, 300)

    def work():
        while not done.is_set():
            (x + 1).sum()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        for _ in range(30):
            with profile(record_shapes=True) as recorded:
                time.sleep(0.001)
            assert all(0 <= event.self_cpu_time_total <= event.cpu_time_total for event in recorded.events())
    finally:
        done.set()
        thread.join()


def test_ranges_that_do_not_nest(tmp_path):
    early, first, second, moved, late = map(record_function, ("early", "first", "second", "moved", "late"))
    early.__enter__()
    with profile() as recorded:
        early.__exit__()
        first.__enter__()
        second.__enter__()
        first.__exit__()
        rushlight.ones(1)
        second.__exit__()
        moved.__enter__()
        thread = threading.Thread(target=moved.__exit__)
        thread.start()
        thread.join()
        late.__enter__()
    late.__exit__()
    counts = {key: row.count for key, row in rows_of(recorded).items() if "aten" not in key}
    assert counts == {"first": 1, "second": 1, "moved": 1, "late": 1}
    parents = {event.name: event.cpu_parent and event.cpu_parent.name for event in recorded.events()}
    assert (parents["aten::ones"], parents["late"]) == ("second", None)
    recorded.export_chrome_trace(tmp_path / "trace.json")
    read_trace(tmp_path / "trace.json")


def test_an_exception_ends_its_spans_and_the_profile_leaves_nothing_behind():
    plain_call, layer = nn.Module.__call__, nn.Linear(3, 3)
    with pytest.raises(KeyError), profile(with_modules=True) as recorded:
        with pytest.raises(RuntimeError):
            layer(rushlight.ones(4))
        rushlight.zeros(1)
        raise KeyError
    assert [event.cpu_parent for event in recorded.events() if event.name == "aten::zeros"] == [None]
    assert nn.Module.__call__ is plain_call and not _C._is_profiling()
    profile(with_modules=True).start()
    assert nn.Module.__call__ is plain_call and not _C._is_profiling()


def test_profiles_may_overlap():
    x = rushlight.ones(2)
    with profile() as outer, record_function("range"):
        x.neg()
        with profile(record_shapes=True) as inner:
            x.abs()
        x.neg()
    assert [event.name for event in outer.events()] == ["range", "aten::neg", "aten::abs", "aten::neg"]
    assert [(event.name, event.input_shapes) for event in inner.events()] == [("aten::abs", [[2]])]


def test_a_forked_child_records_nothing_until_it_asks():
    with profile(profile_memory=True), record_function("range"), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            status = 1
            with contextlib.suppress(BaseException):
                was_on = _C._is_profiling()
                with profile() as own:
                    rushlight.empty(1)
                status = int(was_on or [event.name for event in own.events()] != ["aten::empty"])
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def test_collection_can_be_paused():
    x = rushlight.ones(2)
    with profile() as recorded:
        recorded.toggle_collection_dynamic(False, [ProfilerActivity.CPU])
        x.neg()
        recorded.toggle_collection_dynamic(True, [ProfilerActivity.CPU])
        x.abs()
    assert list(rows_of(recorded)) == ["aten::abs"]


def test_profiling_changes_no_result():
    def gradients():
        rushlight.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout())
        rushlight.compile(model, fullgraph=True)(rushlight.randn(2, 3, 6, 6)).square().sum().backward()
        return [parameter.grad for parameter in model.parameters()]

    with profile(record_shapes=True, profile_memory=True, with_stack=True):
        profiled = gradients()
    assert all(map(rushlight.equal, profiled, gradients()))


def test_stacks(tmp_path):
    def inner(x):
        return x @ x

    with profile(with_stack=True) as recorded:
        y = inner(leaf(64, 64))
        inner(y).sum().backward()
    line = f"{__file__}({inner.__code__.co_firstlineno + 1}): inner"
    assert {event.stack[0] for event in recorded.events() if event.name == "MatmulBackward0"} == {line}
    counts = [[row.count for row in recorded.key_averages(False, n) if row.key == "MatmulBackward0"] for n in (1, 2)]
    assert counts == [[2], [1, 1]]
    assert "): inner" in recorded.key_averages(group_by_stack_n=1).table()
    recorded.export_stacks(tmp_path / "stacks.txt")
    lines = (tmp_path / "stacks.txt").read_text().splitlines()
    assert all(re.fullmatch(r"\S+ [1-9]\d*", line) for line in lines)
    assert any(":_inner;aten::matmul " in line for line in lines)


def test_the_table():
    with profile() as recorded:
        for name, calls in (("a" * 100, 3), ("bell\a", 2), ("once", 1)):
            for _ in range(calls):
                with record_function(name), record_function("inner"):
                    pass
    text = recorded.key_averages().table("count", 3, max_name_column_width=20, header="Title", time_unit="s")
    lines = text.splitlines()
    assert lines[1] == "Title" and re.fullmatch(r"Self CPU time total: [\d.]+[mu]?s", lines[-1])
    assert [(cells[0], cells[-1]) for cells in map(str.split, lines[5:-2])] == [
        ("inner", "6"),
        ("a" * 17 + "...", "3"),
        ("bell\\x07", "2"),
    ]
    assert lines[5].split()[2].endswith("0s")
    assert "inner" not in recorded.events().table(top_level_events_only=True, row_limit=-1)
    assert recorded.key_averages().table("cuda_time_total", 0).count("\n") == 5


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_trace(name, tmp_path):
    odd = 'quote " slash \\ line \n é \0'
    with profile(record_shapes=True, profile_memory=True, with_modules=True) as recorded:
        recorded.add_metadata("note", odd)
        recorded.add_metadata_json("numbers", "[1, NaN]")
        with record_function(odd), record_function("\udc80"):
            train(rushlight)
    recorded.export_chrome_trace(tmp_path / name)
    trace = read_trace(tmp_path / name)
    assert (trace["note"], trace["numbers"]) == (odd, [1, "NaN"])
    names = count_names(trace)
    assert names.total() == len(recorded.events()) and (names[odd], names["\\udc80"]) == (1, 1)
    assert count_names(trace, "s")["fwdbwd"] == sum(
        n for name, n in names.items() if re.fullmatch(r"\w+Backward0", name)
    )
    assert max(e["args"]["bytes"] for e in trace["traceEvents"] if e["ph"] == "C") == recorded.memory().peak


def test_an_empty_profile(tmp_path):
    with profile(profile_memory=True) as recorded:
        pass
    assert recorded.key_averages().table() == "" and recorded.events() == []
    recorded.export_chrome_trace(tmp_path / "trace.json")
    recorded.export_memory_timeline(tmp_path / "memory.html")
    assert not count_names(read_trace(tmp_path / "trace.json"))


def test_the_older_profiler():
    older = rushlight.autograd.profiler
    with older.profile(record_shapes=True) as recorded, older.record_function("range"):
        rushlight.ones(3).neg()
    assert recorded.function_events[0].name == "range" and "aten::neg" in str(recorded)
    assert rows_of(recorded, group_by_input_shape=True)["aten::neg"].input_shapes == [[3]]
    with older.profile(enabled=False) as nothing:
        assert nothing is None and not _C._is_profiling()


def test_kernel_time_alone():
    x = rushlight.ones(64, 64)
    start = time.perf_counter()
    seconds, launches = _C._kernel_time(lambda: (x @ x).t().neg())
    assert launches == 2 and 0 < seconds < time.perf_counter() - start


def finished(**options):
    with profile(**options) as recorded:
        rushlight.ones(1)
    return recorded


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (AssertionError, "wait=-1", lambda: profiler.schedule(wait=-1, warmup=1, active=1)),
        (AssertionError, "active=0", lambda: profiler.schedule(wait=1, warmup=1, active=0)),
        (AssertionError, "negative", lambda: profiler.schedule(wait=1, warmup=1, active=1)(-1)),
        (AssertionError, "CPU or CUDA", lambda: profile(activities=[])),
        (TypeError, "ProfilerActivity", lambda: profile(activities=["cpu"])),
        (TypeError, "ProfilerAction", lambda: profile(schedule=lambda step: 2)),
        (NotImplementedError, "experimental_config", lambda: profile(experimental_config=object())),
        (AssertionError, "not running", lambda: profile().stop()),
        (AssertionError, "no results", lambda: profile().key_averages()),
        (AssertionError, "no results", lambda: finished(schedule=lambda step: ProfilerAction.NONE).events()),
        (RuntimeError, "still running", lambda: profile().__enter__().events()),
        (RuntimeError, "already running", lambda: profile().__enter__().start()),
        (AssertionError, "with_stack", lambda: finished().export_stacks("stacks")),
        (ValueError, "metric", lambda: finished(with_stack=True).export_stacks("stacks", "count")),
        (ValueError, "profile_memory", lambda: finished().memory()),
        (ValueError, "no memory of cuda:7", lambda: finished(profile_memory=True).memory("cuda:7")),
        (AttributeError, "speed", lambda: finished().key_averages().table(sort_by="speed")),
        (ValueError, "time_unit", lambda: finished().events().table(time_unit="h")),
        (TypeError, "averages", lambda: finished().key_averages().export_chrome_trace("trace")),
        (ValueError, "traceEvents", lambda: finished().add_metadata("traceEvents", "")),
        (TypeError, "string", lambda: record_function(3)),
    ],
)
def test_refusals(error, message, call):
    with pytest.raises(error, match=message):
        call()
