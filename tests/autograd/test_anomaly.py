import warnings

import pytest
from both import leaf, on_both

import rushlight


def root_with_a_nan_gradient(x):
    return x.sqrt() * 0


@on_both
@pytest.mark.filterwarnings("ignore:Anomaly Detection has been enabled")
def test_a_nan_points_to_the_forward_line(fw):
    with fw.autograd.detect_anomaly():
        y = root_with_a_nan_gradient(leaf(fw, 0)).exp()
        with pytest.warns(UserWarning, match="Error detected in SqrtBackward0") as caught:
            with pytest.raises(RuntimeError, match="'SqrtBackward0' returned nan values in its 0th output"):
                y.backward()
    assert "in root_with_a_nan_gradient\n    return x.sqrt() * 0" in str(caught[-1].message)


@on_both
def test_any_error_points_to_the_forward_line_and_keeps_its_type(fw):
    class Faulty(fw.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: {}["key"])

    with fw.autograd.set_detect_anomaly(True, check_nan=False):
        y = Faulty.apply(leaf(fw, 1))
        with pytest.warns(UserWarning, match=r"(?s)in FaultyBackward.*y = Faulty.apply"), pytest.raises(KeyError):
            y.backward()
        saved = leaf(fw, 1).exp()
        saved.add_(1)
        with pytest.warns(UserWarning, match=r"saved = leaf"), pytest.raises(RuntimeError, match="inplace"):
            saved.backward()


@on_both
def test_a_fault_in_a_second_derivative_points_to_both_passes(fw):
    x = leaf(fw, 0)
    with fw.autograd.set_detect_anomaly(True):
        power = x**1.5
        (slope,) = fw.autograd.grad(power, x, create_graph=True)
        with pytest.warns(UserWarning) as caught, pytest.raises(RuntimeError, match="nan"):
            (slope * 0).backward()
    report = "".join(str(warning.message) for warning in caught)
    assert report.index("(slope,) = fw") < report.index("power = x**1.5")


@on_both
def test_a_graph_from_before_detection_is_still_checked(fw):
    y = root_with_a_nan_gradient(leaf(fw, 0))
    with fw.autograd.set_detect_anomaly(True), pytest.warns(UserWarning, match="forward pass"):
        with pytest.raises(RuntimeError, match="nan"):
            y.backward()


@on_both
@pytest.mark.parametrize(("mode", "check_nan"), [(False, True), (True, False)])
def test_a_nan_passes_unless_it_is_checked_for(fw, mode, check_nan):
    x = leaf(fw, 0)
    with fw.autograd.set_detect_anomaly(mode, check_nan), warnings.catch_warnings():
        warnings.simplefilter("error")
        root_with_a_nan_gradient(x).backward()
    assert x.grad.isnan().item()


@on_both
def test_the_switches_nest(fw):
    def state():
        return fw.is_anomaly_enabled(), fw.is_anomaly_check_nan_enabled()

    assert state() == (False, True)
    fw.autograd.set_detect_anomaly(True, check_nan=False)
    try:
        with fw.autograd.set_detect_anomaly(False):
            assert state() == (False, True)
        assert state() == (True, False)
    finally:
        fw.set_anomaly_enabled(False)
    assert state() == (False, True)


def test_infinities_and_meta_tensors_are_no_anomaly():
    x, absent = leaf(rushlight, 0), rushlight.ones(2, device="meta", requires_grad=True)
    with rushlight.autograd.detect_anomaly():
        x.sqrt().backward()
        absent.sin().sum().backward()
    assert x.grad.isinf().item() and absent.grad.shape == (2,)
