"""What the rows of tests/operators can't show: complex and singular matrices, threads, and the library's loading."""

import itertools

import numpy as np
import pytest
import torch
from both import run_script
from installation import needs_usual_build
from oracle import engine

import rushlight
from rushlight import linalg


def _random(rng, shape, dtype):
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def _derivatives(framework, function, arrays, orders):
    """The results, and then for each order the gradients of a seeded projection of what came before."""
    rng = np.random.default_rng(0)
    leaves = [framework.from_numpy(array).requires_grad_() for array in arrays]
    outputs = function(framework, *leaves)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    found = list(outputs)
    for order in range(orders):
        outputs = [output for output in outputs if output.requires_grad]
        seeds = [_random(rng, tuple(x.shape), str(x.dtype).split(".")[1]) for x in outputs]
        seeds = [framework.from_numpy(np.asarray(seed)) for seed in seeds]
        grads = framework.autograd.grad(outputs, leaves, seeds, create_graph=order + 1 < orders, allow_unused=True)
        outputs = [framework.zeros_like(x) if grad is None else grad for x, grad in zip(leaves, grads, strict=True)]
        found += outputs
    return [np.array(tensor.detach().tolist()) for tensor in found]


def _assert_same(ours, theirs, tolerance=1e-9):
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def _definite(m, a):
    return a @ a.mH + m.eye(a.shape[-1], device=a.device)


FUNCTIONS = {
    "lu": lambda m, a, b: m.linalg.lu(a),
    "wide lu": lambda m, a, b: m.linalg.lu_factor(b.mT),
    "tall lu": lambda m, a, b: m.linalg.lu_factor(b),
    "lu_solve": lambda m, a, b: m.linalg.lu_solve(*m.linalg.lu_factor(a), b, adjoint=True),
    "right lu_solve": lambda m, a, b: m.linalg.lu_solve(*m.linalg.lu_factor(a), b.mT, left=False, adjoint=True),
    "solve": lambda m, a, b: m.linalg.solve(a, b),
    "right solve": lambda m, a, b: m.linalg.solve(a, b.mT[None], left=False),
    "solve_triangular": lambda m, a, b: m.linalg.solve_triangular(a, b, upper=False),
    "inv": lambda m, a, b: m.linalg.inv(a),
    "det": lambda m, a, b: m.linalg.det(a),
    "slogdet": lambda m, a, b: m.linalg.slogdet(a),
    "logdet": lambda m, a, b: m.logdet(a),
    "cholesky": lambda m, a, b: m.linalg.cholesky(_definite(m, a)),
    "upper cholesky": lambda m, a, b: m.linalg.cholesky(_definite(m, a), upper=True),
    "cholesky_solve": lambda m, a, b: m.cholesky_solve(b, m.linalg.cholesky(_definite(m, a))),
    "cholesky_inverse": lambda m, a, b: m.cholesky_inverse(m.linalg.cholesky(_definite(m, a), upper=True), True),
    "matrix_power": lambda m, a, b: m.linalg.matrix_power(a, -3),
    "vecdot": lambda m, a, b: m.linalg.vecdot(a[..., :2], b),
    "vander": lambda m, a, b: m.linalg.vander(b, N=4),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_complex_values_and_three_orders_of_gradient_match_pytorch(name):
    rng = np.random.default_rng(1)
    arrays = [_random(rng, (2, 3, 3), "complex128") + 2 * np.eye(3)[[2, 0, 1]], _random(rng, (3, 2), "complex128")]
    _assert_same(*(_derivatives(m, FUNCTIONS[name], arrays, 3) for m in (rushlight, torch)), 1e-8)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_meta_device_gives_the_shapes_and_dtypes(name):
    def outline(device):
        a = (rushlight.eye(3) + rushlight.zeros(2, 1, 1)).to(device)
        result = FUNCTIONS[name](rushlight, a, a[0, :, :2])
        results = result if isinstance(result, tuple) else (result,)
        assert all(x.device.type == device for x in results)
        return [(x.shape, x.dtype) for x in results]

    assert outline("meta") == outline("cpu")


@pytest.mark.parametrize("hermitian", [True, False])
def test_ldl_solves_indefinite_complex_systems(hermitian):
    rng = np.random.default_rng(2)
    lower, b = np.tril(_random(rng, (3, 6, 6), "complex128"), -1), _random(rng, (6, 2), "complex128")
    a = lower + (lower.conj() if hermitian else lower).swapaxes(-1, -2)
    factors, pivots = linalg.ldl_factor(rushlight.from_numpy(a), hermitian=hermitian)
    assert (pivots < 0).any()
    x = linalg.ldl_solve(factors, pivots, rushlight.from_numpy(b), hermitian=hermitian)
    _assert_same([x.numpy()], [np.linalg.solve(a, b)])


@pytest.mark.parametrize("pivots", [[1, -2], [-2, 1], [-1, -2], [0, 2], [-3, -3]])
def test_ldl_solve_refuses_pivots_that_no_factorisation_gives(pivots):
    with pytest.raises(RuntimeError, match="pivots must"):
        linalg.ldl_solve(rushlight.eye(2), rushlight.tensor(pivots), rushlight.ones(2, 1))


def _leibniz(m, a):
    n, total = a.shape[-1], 0
    for order in itertools.permutations(range(n)):
        term = (-1) ** sum(i > j for i, j in itertools.combinations(order, 2))
        for row, column in enumerate(order):
            term = term * a[..., row, column]
        total = total + term
    return total


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("orders", [1, 3])
def test_the_determinant_has_the_derivatives_of_its_polynomial_at_every_rank(dtype, orders):
    rng = np.random.default_rng(3)
    rounded = [_random(rng, (4, rank), dtype) @ _random(rng, (rank, 4), dtype) for rank in range(5)]
    exact = [np.ones((4, 4)), np.eye(4, k=1), np.diag([2.0, 0, 3, 1])[::-1], np.arange(16.0).reshape(4, 4)]
    matrices = np.array(rounded + exact, dtype=dtype)
    for a in (matrices, *matrices):
        ours = _derivatives(rushlight, lambda m, x: m.linalg.det(x), [a], orders)
        _assert_same(ours, _derivatives(torch, _leibniz, [a], orders), 1e-8)


def test_the_determinant_does_not_overflow_on_the_way():
    diagonal = rushlight.tensor([1e200] * 3 + [1e-200] * 3, dtype=rushlight.float64)
    assert linalg.det(diagonal.diag()).item() == pytest.approx(1)


def test_the_other_triangle_of_a_cholesky_factor_does_not_reach_the_gradient():
    full = np.array([[2.0, 7.0], [1.0, 4.0]])
    _assert_same(*(_derivatives(rushlight, lambda m, a: a.cholesky_inverse(), [a], 1) for a in (full, np.tril(full))))


def test_a_failure_names_the_matrix():
    matrices = rushlight.eye(2).repeat(2, 3, 1, 1)
    matrices[1, 1, 1] = 0
    for function in (linalg.inv, linalg.cholesky, linalg.lu_factor, linalg.ldl_factor):
        with pytest.raises(linalg.LinAlgError, match="Batch element 4"):
            function(matrices)


@pytest.mark.parametrize("shape", [(300, 300), (2, 260, 260), (500, 5, 5)])
@pytest.mark.parametrize("threads", [1, 3])
def test_large_matrices_and_batches_are_right_on_any_number_of_threads(shape, threads):
    rng = np.random.default_rng(4)
    a = rng.normal(size=shape)
    a, b = a @ a.swapaxes(-1, -2) + shape[-1] * np.eye(shape[-1]), rng.normal(size=shape)
    x, y = rushlight.from_numpy(a), rushlight.from_numpy(b)
    with engine("automatic", threads):
        ours = [linalg.solve(x, y), linalg.inv(x), linalg.cholesky(x), linalg.slogdet(y).logabsdet]
    theirs = [np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(a), np.linalg.slogdet(b).logabsdet]
    _assert_same([tensor.numpy() for tensor in ours], theirs)


@pytest.mark.parametrize("size", range(1, 10))
@pytest.mark.parametrize("unrolled", [True, False])
def test_small_matrices_are_right_with_and_without_lapack(size, unrolled, request):
    def everything(m, a, b):
        results = [*m.linalg.lu_factor(a), m.linalg.solve(a, b), m.linalg.solve(a, b.mT[None], left=False), a.inverse()]
        for upper, unit in itertools.product([True, False], repeat=2):
            factor = m.linalg.cholesky(_definite(m, a), upper=upper)
            results += [factor, m.cholesky_solve(b, factor, upper)]
            for x in (a, a.mT):
                results.append(m.linalg.solve_triangular(x, b, upper=upper, unitriangular=unit))
                results.append(m.linalg.solve_triangular(x, b.mT, upper=upper, unitriangular=unit, left=False))
        broken = a.clone()
        broken[..., size // 2] = 0
        codes = [m.linalg.inv_ex(broken).info, m.linalg.cholesky_ex(broken.mT @ broken).info]
        broken[..., size // 2] = float("nan")
        return (*results, *codes, m.linalg.cholesky_ex(broken.mT @ broken).info, broken.det().isnan())

    request.addfinalizer(lambda: rushlight._C._unroll_small_matrices(True))
    rushlight._C._unroll_small_matrices(unrolled)
    rng = np.random.default_rng(size)
    arrays = [_random(rng, (4, size, size), "float64"), _random(rng, (4, size, 3), "float64")]
    _assert_same(*(_derivatives(m, everything, arrays, 0) for m in (rushlight, torch)))


PRELUDE = """
import os, rushlight
def inverts():
    a = rushlight.randn(400, 400, dtype=rushlight.float64)
    return rushlight.allclose(rushlight.linalg.inv(a) @ a, rushlight.eye(400, dtype=a.dtype), atol=1e-6)
def threads():
    return len(os.listdir("/proc/self/task"))
"""


def _check(code, **variables):
    run_script(PRELUDE + code, **variables)


@needs_usual_build
def test_lapack_loads_on_first_use_and_keeps_to_our_threads():
    _check("""
assert "openblas" not in open("/proc/self/maps").read()
rushlight.set_num_threads(1)
assert inverts() and threads() == 1
rushlight.set_num_threads(3)
assert inverts() and threads() == 3
""")


def test_a_forked_child_can_solve():
    _check("""
rushlight.set_num_threads(2)
assert inverts()
if (child := os.fork()) == 0:
    os._exit(not inverts())
assert os.waitpid(child, 0)[1] == 0 and inverts()
""")


def test_python_threads_can_solve_at_once():
    _check("""
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(3) as pool:
    assert all(pool.map(lambda _: inverts(), range(6)))
""")


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=2", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_lapack_does_not_wait_for_threads_that_openmp_withholds(setting):
    _check("rushlight.set_num_threads(4); assert inverts()", **dict([setting.split("=")]))
