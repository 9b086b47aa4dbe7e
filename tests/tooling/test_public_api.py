"""Nothing public goes or changes by accident, and the check of that tells harm from harmless change."""

import header_api
import public_api
import pytest
from processes import run_python, succeeded


def test_the_api_keeps_all_that_the_snapshot_has():
    # In a process of its own, as other tests add to the package's registries.
    succeeded(run_python(public_api.__file__))


def test_the_snapshot_covers_each_interface_and_reads_back():
    text = public_api.SNAPSHOT.read_text()
    entries = public_api.parse(text)
    assert public_api.render(entries) == text
    assert {
        ("python rushlight.nn", "Linear", "(in_features, out_features, bias=True, device=None, dtype=None)"),
        ("python rushlight", "Tensor.numpy", "(*, force=False)"),
        ("operators", "add_", "(input, other, *, alpha=1)"),
        ("command rushlight run", "--nproc", ""),
        ("c", "RL_FLOAT32 = 12", ""),
        ("c++ rushlight::v1::Tensor", "int64_t numel() const", ""),
    } <= entries


@pytest.mark.parametrize(
    ("old", "new", "is_harmless"),
    [
        ("(a, b=1)", "(a, b=1, c=2, *, d=3)", True),
        ("(a, *, b)", "(a=0, b=1)", True),
        ("(a, /, b)", "(renamed, b)", True),
        ("(*, a=', ', b=(1,2))", "(*, b=(1,2), a=', ', **rest)", True),
        ("(a, b=1)", "(a)", False),
        ("(a, b=1)", "(a, b=2)", False),
        ("(a, b=1)", "(a, b)", False),
        ("(a, b=1)", "(a, *, b=1)", False),
        ("(a, b=1)", "(a, c=2, b=1)", False),
        ("(a)", "(b)", False),
        ("(a)", "(a, /)", False),
        ("(a)", "(a, *, b)", False),
        ("(a, *rest)", "(a, b=1, *rest)", False),
        ("(a, **rest)", "(a)", False),
    ],
)
def test_changed_parameters(old, new, is_harmless):
    found = list(public_api.breaks({("python m", "f", old)}, {("python m", "f", new), ("python m", "added", "")}))
    assert found == ([] if is_harmless else [f"[python m] f{old} has become {new}"])


def test_a_removed_name_or_overload_is_found():
    old = {("operators", "f", "(a)"), ("operators", "f", "(a, b)"), ("command c", "--flag", "")}
    assert list(public_api.breaks(old, {("operators", "f", "(a)")})) == [
        "[command c] --flag is gone",
        "[operators] f(a, b) has become (a)",
    ]


HEADER = """
namespace lib {
namespace detail { int hidden(); }
enum class Kind : int { One, Two };
class Box : public Base {
  int first_;
 public:
  Box(int size) : first_{size}, second_(size) { check({size}); }
  template <class T = int>
  Box& operator=(T other) { return *this; }  // a comment {
  int limit = 3;
  void grow(int by, Options options = {}) const;
 private:
  struct Inner { int value; };
};
}
"""


def test_reading_a_header():
    assert header_api.declarations(HEADER) == [
        ("lib::Kind", "One"),
        ("lib::Kind", "Two"),
        ("lib", "class Box : public Base"),
        ("lib::Box", "Box(int)"),
        ("lib::Box", "Box& operator=(T)"),
        ("lib::Box", "int limit = 3"),
        ("lib::Box", "void grow(int, Options = {}) const"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "is_harmless"),
    [
        ("int by", "int amount", True),
        ("= {})", "= {}, bool quickly = false)", True),
        ("int value", "long value", True),
        ("int by", "long by", False),
        ("Box(int size)", "Box(int size, int other)", False),
        ("limit = 3", "limit = 4", False),
        ("  int limit", " private:\n  int limit", False),
    ],
)
def test_changed_declarations(tmp_path, before, after, is_harmless):
    def entries(source):
        (tmp_path / "box.h").write_text(source)
        return set(public_api.headers(tmp_path))

    assert before in HEADER
    assert is_harmless == (not list(public_api.breaks(entries(HEADER), entries(HEADER.replace(before, after)))))
