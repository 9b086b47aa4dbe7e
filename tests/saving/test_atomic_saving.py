"""A path is replaced in one step, and keeps what makes it that path."""

import errno
import os
import signal

import pytest
from processes import run_python

import rushlight


@pytest.fixture
def path(tmp_path):
    rushlight.save("old", tmp_path / "model.pt")
    return tmp_path / "model.pt"


def save_beyond_a_size_limit(path, action):
    """The limit stops a write half-way, as a full disk does. Its signal, unless ignored, kills the process there."""
    script = (
        "import resource, signal, sys, rushlight; save = rushlight.save;"
        f"signal.signal(signal.SIGXFSZ, signal.{action}); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)); save(rushlight.ones(100_000), sys.argv[1])"
    )
    return run_python("-c", script, path)


def test_a_kill_leaves_the_old_file(path):
    assert save_beyond_a_size_limit(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert rushlight.load(path) == "old"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path):
    message = save_beyond_a_size_limit(path, "SIG_IGN").stderr.splitlines()[-1]
    assert os.strerror(errno.EFBIG) in message and str(path) in message
    assert rushlight.load(path) == "old" and list(path.parent.iterdir()) == [path]


def test_an_object_that_cannot_be_pickled_leaves_the_old_file(path):
    with pytest.raises(TypeError, match="generator"):
        rushlight.save([rushlight.ones(1), (x for x in ())], path)
    assert rushlight.load(path) == "old" and list(path.parent.iterdir()) == [path]


def test_links_and_permissions_stay(path):
    path.chmod(0o640)
    (link := path.with_name("latest.pt")).symlink_to(path.name)
    rushlight.save("new", link)
    assert link.is_symlink() and rushlight.load(path) == "new" and path.stat().st_mode & 0o777 == 0o640
    path.unlink()
    rushlight.save("again", link)
    (plain := path.with_name("plain")).touch()
    assert rushlight.load(path) == "again" and path.stat().st_mode == plain.stat().st_mode


def test_an_open_descriptor_is_written_where_it_is(path):
    with open(path, "r+b") as file:
        rushlight.save("new", f"/dev/fd/{file.fileno()}")
        assert rushlight.load(file) == "new"


def test_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("é 模型.pt", "模" * 85, b"bytes.pt"):
        rushlight.save(1, name)
        assert rushlight.load(name) == 1
    with pytest.raises(RuntimeError, match="Parent directory .*absent does not exist"):
        rushlight.save(1, "absent/a.pt")
    with pytest.raises(IsADirectoryError):
        rushlight.save(1, tmp_path)
    with pytest.raises(FileNotFoundError):
        rushlight.load("absent.pt")
