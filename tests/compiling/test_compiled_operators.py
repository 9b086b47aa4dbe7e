"""Each row of the operator table, compiled, against the same row run eagerly, which the table compares with PyTorch."""

import warnings

import pytest
from operator_cases import _flatten
from operator_rows import all_rows

import rushlight

SHARDS = 8


def assert_same(compiled, eager, label):
    for got, want in zip(_flatten(compiled), _flatten(eager), strict=True):
        if isinstance(want, rushlight.Tensor):
            assert (got.layout, got.requires_grad) == (want.layout, want.requires_grad), label
            assert want.layout != rushlight.strided or got.stride() == want.stride(), label
            if not want.is_meta:
                # A fused sum adds in another order.
                bounds = {"rtol": 1e-5, "atol": 1e-4} if want.dtype is rushlight.float32 else {}
                rushlight.testing.assert_close(got, want, equal_nan=True, **bounds, msg=lambda text: f"{label}: {text}")


def outcome(row, dtype, arrangement):
    """Arguments are made here too, so that under `compile` the operator gets values that are still awaited."""
    rushlight.manual_seed(0)
    results = [row.run(rushlight, dtype, arrangement)]
    if row.orders and dtype in ("float32", "float64"):
        results.append(row.gradients(rushlight, dtype, arrangement, row.orders))
    return results


@pytest.mark.parametrize("shard", range(SHARDS))
def test_rows_give_the_same_when_compiled(shard):
    with warnings.catch_warnings(action="ignore"):
        for index, row in list(enumerate(all_rows()))[shard::SHARDS]:
            if row.raises:
                continue
            dtype, arrangement = row.dtypes[index % len(row.dtypes)], ("gapped", "hidden", "reversed")[index % 3]
            compiled = rushlight.compile(outcome)(row, dtype, arrangement)
            assert_same(compiled, outcome(row, dtype, arrangement), f"{row}, {dtype}, {arrangement}")


def test_an_error_can_be_caught_on_the_line_that_causes_it():
    @rushlight.compile
    def is_caught(row):
        try:
            row.run(rushlight, row.dtypes[0])
        except Exception:
            return True
        return False

    late = []
    with warnings.catch_warnings(action="ignore"):
        for row in (row for row in all_rows() if row.raises):
            try:
                assert is_caught(row), f"{row} did not raise"
            except IndexError:
                late.append(row.target)
    assert set(late) == {"nn.functional.embedding"}
