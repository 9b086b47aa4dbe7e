"""RecordIO's readers and writers against a model of the format."""

import copy
import errno
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
import recordio_model as model
from processes import run_python, succeeded
from recordio_model import MAGIC

import rushlight
from rushlight.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO, RecordFileDataset, build_index, pack, unpack


@pytest.fixture
def rec(tmp_path):
    return tmp_path / "mes données.rec"


@pytest.fixture
def idx(rec):
    return rec.with_suffix(".idx")


def test_the_model_on_bytes_worked_out_from_the_format():
    assert model.encode(b"abcde").hex(" ", 4) == "0a23d7ce 05000000 61626364 65000000"
    assert model.encode(MAGIC + b"x").hex(" ", 4) == "0a23d7ce 00000020 0a23d7ce 01000060 78000000"


@pytest.mark.parametrize("seed", range(5))
def test_written_bytes_are_the_models(rec, idx, seed):
    random = Random(seed)
    records = [b"", MAGIC, *model.random_records(random, 200)]
    keys = random.sample(range(-50, 10**12), len(records))
    with MXIndexedRecordIO(idx, rec, "w") as writer:
        for key, record in zip(keys, records, strict=True):
            writer.write_idx(key, record)
        assert writer.tell() == sum(len(model.encode(record)) for record in records)
    written = rec.read_bytes(), idx.read_bytes()
    offsets = model.write(rec, records, keys)
    assert written == (rec.read_bytes(), idx.read_bytes())

    reader = MXIndexedRecordIO(idx, rec, "r")
    assert reader.keys == writer.keys == keys
    assert reader.idx == writer.idx == dict(zip(keys, offsets, strict=True))
    assert list(reader) == records
    assert [reader.read_idx(key) for key in reversed(keys)] == records[::-1]


def test_records_longer_than_the_buffers(rec):
    block = Random(0).randbytes(2**20)
    records = [b"a", block * 2 + b"b", block + MAGIC + block[:-4], b"c"]
    with MXRecordIO(rec, "w") as writer:
        for record in records:
            writer.write(record)
    parts = [(0, b"a"), (0, records[1]), (1, block), (3, block[:-4]), (0, b"c")]
    assert rec.read_bytes() == b"".join(model.part(*part) for part in parts)
    assert list(MXRecordIO(rec, "r")) == records


def test_positions_and_reopening(rec, idx):
    writer = MXIndexedRecordIO(idx, rec, "w", key_type=str)
    writer.write_idx("lost", b"by the reset")
    writer.reset()
    for key, record in (("é 1", "één"), ("b", bytearray(b"two")), (3, np.arange(6, dtype=np.uint8)[::2])):
        writer.write_idx(key, record)
    del writer

    reader = MXIndexedRecordIO(idx, rec, "r", key_type=str)
    assert reader.keys == ["é 1", "b", "3"]
    assert reader.read_idx("b") == b"two"
    assert [reader.read(), reader.read(), reader.read()] == [b"\0\2\4", None, None]
    reader.seek("b")
    assert (reader.tell(), reader.read()) == (16, b"two")
    reader.reset()
    assert (reader.read(), len(reader.keys)) == ("één".encode(), 3)


def test_misuse_is_refused(rec, idx, tmp_path):
    with pytest.raises(ValueError, match="'r' or 'w', but got 'a'"):
        MXRecordIO(rec, "a")
    with pytest.raises(FileNotFoundError, match="mes données"):
        MXRecordIO(rec, "r")
    with pytest.raises(IsADirectoryError):
        MXRecordIO(tmp_path, "r")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Illegal seek"):
        MXRecordIO(tmp_path / "pipe", "r")
    for path in (None, rec):
        with pytest.raises(ValueError, match="path of its own"):
            MXIndexedRecordIO(path, rec, "w")

    with MXIndexedRecordIO(idx, rec, "w", key_type=str) as writer:
        for key in ("", "a\tb", "a\n", " a"):
            with pytest.raises(ValueError, match="cannot hold the key"):
                writer.write_idx(key, b"")
        with pytest.raises(TypeError, match="int"):
            writer.write(3)
        with pytest.raises(ValueError, match="536870912 bytes"):
            writer.write(bytes(2**29))
        with pytest.raises(ValueError, match="open for writing"):
            writer.read()
        with pytest.raises(TypeError, match="cannot pickle"):
            pickle.dumps(writer)
    with pytest.raises(ValueError, match="is closed"):
        writer.write(b"")
    assert rec.read_bytes() == idx.read_bytes() == b""

    reader = MXIndexedRecordIO(idx, rec, "r")
    with pytest.raises(KeyError, match="no record with the key 7"):
        reader.read_idx(7)
    with pytest.raises(ValueError, match="open for reading"):
        reader.write(b"")


def test_a_full_disk_raises(rec):
    writer = MXRecordIO("/dev/full", "w")
    with pytest.raises(OSError, match="/dev/full") as raised:
        writer.write(bytes(2**20))
    assert raised.value.errno == errno.ENOSPC
    with pytest.raises(ValueError, match="earlier write failed"):
        writer.write(b"more")
    for paths in (("/dev/full", rec), (rec, "/dev/full")):
        with pytest.raises(OSError, match="No space"), MXIndexedRecordIO(*paths, "w") as writer:
            writer.write_idx(0, b"this stays in the buffer")


def test_an_index_is_rebuilt_by_scanning(rec, idx):
    records = [pack((0, 0, 90 - i, 0), data) for i, data in enumerate(model.random_records(Random(0), 50))]
    model.write(rec, records)
    expected = idx.read_bytes()
    idx.unlink()
    with pytest.raises(FileNotFoundError, match="build_index"):
        MXIndexedRecordIO(idx, rec, "r")
    assert MXIndexedRecordIO(None, rec, "r").read_idx(31) == records[31]
    assert (build_index(rec), idx.read_bytes()) == (50, expected)
    build_index(rec, key=lambda record: unpack(record)[0].id)
    assert MXIndexedRecordIO(idx, rec, "r").read_idx(80) == records[10]
    with pytest.raises(ValueError, match="overwrite"):
        build_index(rec, rec)


def test_offsets_beyond_4_gb(rec, idx):
    hole = 2**29 - 4
    with rec.open("wb") as file:
        for _ in range(9):
            file.write(MAGIC + struct.pack("<I", hole))
            file.seek(hole, os.SEEK_CUR)
        file.write(model.encode(b"far" + MAGIC) + model.encode(MAGIC + b"away"))
    assert build_index(rec) == 11
    reader = MXIndexedRecordIO(idx, rec, "r")
    assert reader.idx[9] == 9 * (hole + 8) > 2**32
    assert reader.read_idx(9) == b"far" + MAGIC
    assert pickle.loads(pickle.dumps(reader)).read() == RecordFileDataset(rec)[-1] == MAGIC + b"away"
    rec.unlink()


def test_threads_share_a_writer_and_a_reader(rec, idx):
    records = [b"%08d" % i + data for i, data in enumerate(model.random_records(Random(0), 2000))]
    with ThreadPoolExecutor(4) as pool:
        with MXIndexedRecordIO(idx, rec, "w") as writer:
            list(pool.map(writer.write_idx, range(2000), records))
        reader = MXIndexedRecordIO(idx, rec, "r")
        assert list(pool.map(reader.read_idx, range(2000))) == records
        reader.reset()
        assert sorted(sum(pool.map(list, [reader] * 4), [])) == records


def test_copies_go_on_from_the_same_record(rec, idx, monkeypatch):
    model.write(rec, [b"a", b"b", b"c"])
    monkeypatch.chdir(rec.parent)
    reader = MXIndexedRecordIO(idx.name, rec.name, "r")
    reader.read()
    monkeypatch.chdir("/")
    for other in (pickle.loads(pickle.dumps(reader)), copy.copy(reader), copy.deepcopy(reader), reader):
        assert (list(other), other.read_idx(0)) == ([b"b", b"c"], b"a")
    reader.close()
    assert not pickle.loads(pickle.dumps(reader)).is_open


def test_a_forked_child_disturbs_neither_reader_nor_writer(rec, tmp_path):
    model.write(rec, [b"a", b"b", b"c"])
    code = """
import os, sys
from rushlight.recordio import MXRecordIO
reader, writer = MXRecordIO(sys.argv[1], "r"), MXRecordIO(sys.argv[2], "w")
writer.write(reader.read())
if os.fork() == 0:
    print(list(reader))
    try:
        writer.write(b"child")
    except RuntimeError as error:
        print(error)
else:
    os.wait()
    writer.write(reader.read())
"""
    output = succeeded(run_python("-c", code, rec, tmp_path / "out.rec", timeout=120))
    assert "[b'b', b'c']" in output and "only by the process that opened it" in output
    assert (tmp_path / "out.rec").read_bytes() == model.encode(b"a") + model.encode(b"b")


def test_headers():
    assert pack(IRHeader(9, 2.5, 7, 2**64 - 1), b"x") == struct.pack("<IfQQ", 0, 2.5, 7, 2**64 - 1) + b"x"
    assert unpack(pack((0, np.int64(3), np.int32(1), 0), "é")) == ((0, 3.0, 1, 0), "é".encode())
    for labels in ([1, 2, 3], np.array([1.0, 2, 3]), rushlight.tensor([[1, 2, 3]])):
        record = pack(IRHeader(0, labels, 7, 0), b"x")
        assert record == struct.pack("<IfQQ3f", 3, 0, 7, 0, 1, 2, 3) + b"x"
    header, data = unpack(record)
    assert (header.flag, header.label.tolist(), header.label.dtype, data) == (3, [1, 2, 3], np.float32, b"x")
    for header in ((0, [], 0, 0), (0, "cat", 0, 0), (0, None, 0, 0), (0, 1, -1, 0), (0, 1, 0, 1.5)):
        with pytest.raises(ValueError, match="pack: .* but got"):
            pack(header, b"")
