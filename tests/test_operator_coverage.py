import warnings

import pytest
from installation import needs_usual_build
from operator_rows import all_rows

import rushlight

# Only ever recorded, never called. The tests of views and writes check their gradients.
RECORDED_ONLY = {"_write_through_view", "_view_across_dtypes"}
# Their second derivative raises, as in PyTorch.
FIRST_ORDER_ONLY = ("_sample_log_gamma(", "_log_gamma_slope(")


def _exercise(row):
    row.run(rushlight, row.dtypes[0])
    if row.orders:
        row.gradients(rushlight, row.dtypes[0], "contiguous", row.orders)


@pytest.fixture(scope="module")
def highest_orders():
    """For each record that a row calls, the highest order of derivative that such a row checks."""
    orders = {}
    with warnings.catch_warnings(action="ignore"):
        for row in (row for row in all_rows() if not row.raises):
            for signature in rushlight._C._log_calls(lambda row=row: _exercise(row)):
                orders[signature] = max(orders.get(signature, 0), row.orders)
    return orders


def _callable(signatures):
    return [signature for signature in signatures if signature.split("(")[0] not in RECORDED_ONLY]


@needs_usual_build
def test_every_operator_is_called_by_some_row(highest_orders):
    assert [name for name in _callable(rushlight._C._operator_signatures()) if name not in highest_orders] == []


def test_every_gradient_rule_has_a_row_for_second_derivatives(highest_orders):
    differentiable = _callable(rushlight._C._operator_signatures(with_gradient_only=True))
    unchecked = [name for name in differentiable if highest_orders.get(name, 0) < 2]
    assert [name for name in unchecked if not name.startswith(FIRST_ORDER_ONLY)] == []
