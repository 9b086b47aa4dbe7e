"""PyTorch's checkpoints, in both directions."""

import collections
import gzip
import io
import pickle
import struct
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from both import in_hidden_layout
from oracle import assert_matches, to_framework
from processes import run_python
from saved_files import DTYPES, assert_same, loaded, rezipped, saved

import rushlight
from rushlight import serialization

PAIRS = [(rushlight, rushlight), (rushlight, torch), (torch, rushlight)]
each_way = pytest.mark.parametrize("writer, reader", PAIRS, ids=["ours", "to_pytorch", "from_pytorch"])
each_form = pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "old"])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def variety(fw):
    grid = fw.arange(24.0).view(2, 3, 4)
    marked, parameter = fw.ones(2), fw.nn.Parameter(fw.ones(3), requires_grad=False)
    marked.note, parameter.decay = "text", 0.5
    return {
        "views": [grid, grid.permute(2, 0, 1), grid[1, :, ::2], grid[0, 0].expand(5, 4), grid[1, 1, 1], grid[:0]],
        "empty": [fw.empty(0), fw.empty(3, 0, dtype=fw.int64)],
        "special": fw.tensor([np.inf, -np.inf, -0.0, 1e-42]),
        "leaves": (fw.ones(2, requires_grad=True), fw.nn.Parameter(fw.zeros(2)), marked, parameter),
        "sparse": [fw.eye(3).to_sparse(), fw.eye(3).to_sparse_csr(), fw.ones(2, 3).to_sparse(1)],
        "meta": fw.empty(2, 3, device="meta").t(),
        "kinds": [fw.Size([2, 3]), fw.bfloat16, fw.device("cpu"), fw.device("cuda", 1), fw.sparse_coo],
        "python": [
            None,
            True,
            -(2**70),
            0.1,
            2j,
            "é\n",
            b"\xff\x00",
            bytearray(b"a"),
            {1, (2, "x")},
            list(range(2000)),
        ],
        (1, 2): collections.OrderedDict(b=collections.Counter("aab"), a=()),
    }


@each_way
@each_form
def test_objects_come_back_as_they_were(writer, reader, is_zip):
    assert_same(loaded(reader, saved(writer, variety(writer), _use_new_zipfile_serialization=is_zip)), variety(torch))


@pytest.mark.parametrize("protocol", [3, 4, 5, -1])
@each_form
def test_newer_protocols_are_read_safely(protocol, is_zip):
    for writer in (rushlight, torch):
        options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
        data = saved(writer, [variety(writer), frozenset([1]), b""], **options)
        assert_same(loaded(rushlight, data), [variety(torch), frozenset([1]), b""])


@each_way
def test_every_dtype(writer, reader):
    def tensors(fw):
        return {name: to_framework(fw, np.arange(6.0).reshape(2, 3), name).t() for name in DTYPES}

    assert_same(loaded(reader, saved(writer, tensors(writer))), tensors(torch))


@each_way
@each_form
def test_tied_tensors_stay_tied(writer, reader, is_zip):
    weight, numbers = writer.nn.Parameter(writer.zeros(4, 2)), list(range(100))
    obj = [weight, weight, weight.detach()[1:].t(), numbers, numbers]
    first, second, view, *lists = loaded(reader, saved(writer, obj, _use_new_zipfile_serialization=is_zip))
    view[1, 0] = 7
    assert first is second and first[1].tolist() == [0, 7] and lists[0] is lists[1]


@pytest.mark.parametrize("reader", [rushlight, torch])
def test_views_of_other_dtypes_stay_tied(reader):
    numbers = rushlight.tensor([1 + 2j, 3 + 4j])
    whole, parts = loaded(reader, saved(rushlight, [numbers, numbers.imag]))
    parts += 1
    assert whole.tolist() == [1 + 3j, 3 + 5j]


@each_way
def test_storages(writer, reader):
    tensor = writer.arange(3, dtype=writer.int16)
    assert loaded(reader, saved(writer, tensor.storage())).tolist() == [0, 1, 2]
    assert loaded(reader, saved(writer, tensor.untyped_storage())).tolist() == [0, 0, 1, 0, 2, 0]


def test_conjugate_and_negative_bits_are_applied():
    z = torch.tensor([1 + 2j, 3 - 4j])
    for views in ([z, z.conj(), z.conj()[1:]], [z.conj().imag, z.imag]):
        assert [t.tolist() for t in loaded(rushlight, saved(torch, views))] == [t.tolist() for t in views]


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_saving_keeps_a_hidden_layout(dtype):
    array = np.arange(120.0).reshape(2, 3, 4, 5)
    hidden = in_hidden_layout(to_framework(rushlight, array, dtype))
    whole, flat = loaded(torch, saved(rushlight, [hidden, hidden.view(-1)[7:50]]))
    assert rushlight._C._has_hidden_layout(hidden)
    assert whole.tolist() == array.tolist() and flat.tolist() == list(range(7, 50))


def network(fw):
    nn = fw.nn
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, activation="gelu", batch_first=True),
        nn.Linear(4, 3),
        nn.LSTM(3, 2),
    )


def train(fw, model, optimizer):
    optimizer.zero_grad()
    output = model(to_framework(fw, np.random.default_rng(0).normal(size=(2, 3, 4, 4))))[0]
    output.square().sum().backward()
    optimizer.step()
    return output


@each_way
def test_training_goes_on_from_a_checkpoint(writer, reader):
    runs = []
    for fw in (writer, reader):
        fw.manual_seed(len(runs))
        model = network(fw).double()
        runs.append((fw, model, fw.optim.AdamW(model.parameters(), eps=1e-3)))
    train(*runs[0])
    states = loaded(reader, saved(writer, [part.state_dict() for part in runs[0][1:]]))
    assert states[0]._metadata["1"] == {"version": 2}
    for part, state in zip(runs[1][1:], states, strict=True):
        part.load_state_dict(state)
    for _ in range(2):
        np.testing.assert_allclose(train(*runs[1]).tolist(), train(*runs[0]).tolist(), rtol=1e-7)


@each_way
@each_form
def test_whole_modules(writer, reader, is_zip):
    writer.manual_seed(0)
    model, array = network(writer).eval(), np.random.default_rng(0).normal(size=(2, 3, 4, 4))
    if (writer, reader) == (rushlight, torch):
        del model[5], model[-1]  # their private attributes are not PyTorch's
    copy = loaded(reader, saved(writer, model, _use_new_zipfile_serialization=is_zip), weights_only=False)
    assert type(copy) is reader.nn.Sequential and not copy.training
    outputs = [net(to_framework(fw, array, "float32"))[0].tolist() for fw, net in ((reader, copy), (writer, model))]
    np.testing.assert_allclose(*outputs, atol=1e-5)


class Labelled(rushlight.Tensor):
    pass


def test_our_own_objects_open_again():
    model = rushlight.nn.Sequential(rushlight.nn.Linear(2, 2), rushlight.nn.LazyLinear(3))
    optimizer = rushlight.optim.SGD(model[0].parameters(), 0.1)
    schedule = rushlight.optim.lr_scheduler.StepLR(optimizer, 2)
    generator = rushlight.Generator().manual_seed(3)
    functions = [rushlight.relu, rushlight.nn.functional.gelu, rushlight.channels_last]
    obj = model, schedule, generator, functions, rushlight.ones(2).as_subclass(Labelled), np.arange(3)
    copy = loaded(rushlight, saved(rushlight, obj), weights_only=False)
    assert copy[0](rushlight.ones(2)).shape == (3,)
    assert copy[1].optimizer.param_groups[0]["params"][0] is copy[0][0].weight
    assert rushlight.rand(2, generator=copy[2]).equal(rushlight.rand(2, generator=generator))
    assert copy[3] == functions and type(copy[4]) is Labelled and copy[5].tolist() == [0, 1, 2]


def test_map_location():
    data = saved(torch, torch.arange(3.0))
    pickled = zipfile.ZipFile(io.BytesIO(data)).read("archive/data.pkl")
    data = rezipped(data, {"data.pkl": pickled.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:1")})
    with pytest.raises(RuntimeError, match="no device 'cuda:1'.*map_location"):
        loaded(rushlight, data)
    for choice in ("cpu", rushlight.device("cpu"), {"cuda:1": "cpu"}, lambda storage, _: storage):
        assert loaded(rushlight, data, map_location=choice).tolist() == [0, 1, 2]
    assert loaded(rushlight, data, map_location="meta").is_meta
    with pytest.raises(KeyError, match="cuda:1"):
        loaded(rushlight, data, map_location=lambda _, location: {}[location])
    with pytest.raises(TypeError, match="must return a storage"):
        loaded(rushlight, data, map_location=lambda *_: "cpu")
    with rushlight.device("meta"):
        assert loaded(rushlight, data, map_location="cpu").tolist() == [0, 1, 2]
    sparse = loaded(rushlight, saved(torch, torch.eye(2).to_sparse()), map_location="cpu")
    assert sparse.to_dense().tolist() == [[1, 0], [0, 1]]


@each_way
def test_a_mapped_file_is_read_on_use_and_never_written(writer, reader, tmp_path):
    writer.save([writer.ones(3, dtype=writer.uint8), writer.arange(5000.0), writer.empty(0)], path := tmp_path / "a.pt")
    before = path.read_bytes()
    tensor = reader.load(path, mmap=True)[1]
    assert str(path) in Path("/proc/self/maps").read_text() and tensor.data_ptr() % 64 == 0
    tensor[:10] += 1
    assert path.read_bytes() == before
    rushlight.save(None, path)
    assert tensor[[0, -1]].tolist() == [1, 4999]
    with pytest.raises(ValueError, match="needs a path"):
        loaded(rushlight, before, mmap=True)


def test_file_objects(tmp_path):
    with open(path := tmp_path / "a", "ab") as file:
        file.write(b"head")
        for value in (1, 2):
            rushlight.save(rushlight.tensor(value), file, _use_new_zipfile_serialization=False)
        rushlight.save(rushlight.tensor(3), file)
    for fw in (rushlight, torch):
        with open(path, "rb") as file:
            file.seek(4)
            assert [fw.load(file).item() for _ in range(3)] == [1, 2, 3]
    with gzip.open(path, "wb") as file:
        rushlight.save(rushlight.ones(2), file)
    with gzip.open(path) as file:
        assert rushlight.load(file).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="gzip.open"):
        rushlight.load(path)
    for call in (lambda: rushlight.load(io.StringIO()), lambda: rushlight.save(1, io.StringIO())):
        with pytest.raises(TypeError, match="binary mode"):
            call()


def test_archives_as_other_programs_leave_them(tmp_path):
    data = saved(torch, obj := [torch.arange(1000.0), torch.tensor([1j])])
    for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        (path := tmp_path / f"{compression}.pt").write_bytes(rezipped(data, compression=compression))
        for mmap in (False, True):
            assert_same(rushlight.load(path, mmap=mmap), obj)
    swapped = {"data/0": np.arange(1000, dtype=">f4").tobytes(), "data/1": struct.pack(">2f", 0, 1)}
    assert_same(loaded(rushlight, rezipped(data, swapped | {"byteorder": b"big"})), obj)
    torch.serialization.set_crc32_options(False)
    try:
        assert_same(loaded(rushlight, saved(torch, obj)), obj)
    finally:
        torch.serialization.set_crc32_options(True)


def test_zip64(monkeypatch, tmp_path):
    # With this limit, a small file has the records that one of over 4 GB has.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    rushlight.save(tensors := [rushlight.arange(500.0), rushlight.ones(3)], path := tmp_path / "a.pt")
    assert b"PK\x06\x06" in path.read_bytes()
    assert_matches(tensors, torch.load(path))
    mapped = rushlight.load(path, mmap=True)
    assert_same(mapped, tensors)
    assert [tensor.data_ptr() % 64 for tensor in mapped] == [0, 0]


def test_what_is_not_supported_is_named():
    with pytest.raises(RuntimeError, match="TorchScript"):
        loaded(rushlight, rezipped(saved(torch, 1), {"constants.pkl": b""}))
    cases = {"float8_e5m2": torch.ones(1).to(torch.float8_e5m2), "sparse_csc": torch.eye(2).to_sparse_csc()}
    for name, tensor in cases.items():
        for weights_only in (True, False):
            with pytest.raises(RuntimeError, match=f"{name} is not supported"):
                loaded(rushlight, saved(torch, tensor), weights_only=weights_only)


def test_equal_objects_give_equal_files():
    assert saved(rushlight, [rushlight.arange(3), "a"]) == saved(rushlight, [rushlight.arange(3), "a"])


def test_a_checkpoint_of_the_first_release_still_opens():
    path = Path(__file__).with_name("first_release.pt")
    assert serialization.get_unsafe_globals_in_checkpoint(path) == []
    for fw in (rushlight, torch):
        assert_same(fw.load(path), variety(torch))


def test_files_pass_through_pipes_without_pytorch():
    script = (
        "import sys, rushlight as r; r.save(r.load('/dev/stdin') + 1, '/dev/stdout'); sys.exit('torch' in sys.modules)"
    )
    done = run_python("-c", script, input=saved(torch, torch.ones(2)), text=False)
    assert done.returncode == 0, done.stderr
    assert loaded(torch, done.stdout).tolist() == [2, 2]


def test_a_pickle_module_can_extend_what_is_saved():
    class Pickler(pickle._Pickler):
        dispatch = pickle._Pickler.dispatch | {types.GeneratorType: lambda self, items: self.save(list(items))}

    module = types.SimpleNamespace(Pickler=Pickler, Unpickler=pickle.Unpickler)
    data = saved(rushlight, (rushlight.tensor(value) for value in (1, 2)), pickle_module=module)
    assert [tensor.item() for tensor in loaded(rushlight, data, pickle_module=module)] == [1, 2]


def test_only_dense_tensors_can_be_loaded_onto_the_meta_device():
    obj = [torch.nn.Parameter(torch.ones(2, 3)), torch.tensor([1j]).conj()]
    found = loaded(rushlight, saved(torch, obj), map_location="meta")
    assert [(tensor.is_meta, tensor.shape) for tensor in found] == [(True, (2, 3)), (True, (1,))]
    with pytest.raises(RuntimeError, match="sparse tensor, which cannot be on the meta device"):
        loaded(rushlight, saved(torch, torch.eye(2).to_sparse()), map_location="meta")
