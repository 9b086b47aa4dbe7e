from operator_cases import ALL, WIDE_FLOATS, Data, case, check_cases, refusal

INF, NAN = float("inf"), float("nan")
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 800.0, -800.0, NAN]
NO_HALVES = (*WIDE_FLOATS, "int64", "uint8", "bool")
POSITIVE = Data(2, 3, 7, low=0.1, high=9)
# PyTorch's own float64 results are this far off. tests/test_special_accuracy.py holds ours to more digits.
LOOSE = {"tolerance": 1e-6}
BESSEL = ("bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "spherical_bessel_j0", "airy_ai")
MODIFIED = (
    *(f"modified_bessel_{kind}" for kind in ("i0", "i1", "k0", "k1")),
    *(f"scaled_modified_bessel_{kind}" for kind in ("k0", "k1")),
)
POLYNOMIALS = (
    *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"),
)


def special(name, *args, **kwargs):
    return case(f"special.{name}", *args, **kwargs)


def table(name, rows, columns):
    return case(name, Data(values=[[x] for x in rows]), Data(values=columns), dtypes=WIDE_FLOATS, orders=0)


test_gamma = check_cases(
    *(case(name, POSITIVE, dtypes=ALL, **LOOSE) for name in ("lgamma", "digamma")),
    *(case(name, Data(values=[-0.3, -1.6, -7.2]), **LOOSE) for name in ("lgamma", "digamma")),
    *(case(name, Data(values=[*EDGES, INF, -INF]), orders=0) for name in ("lgamma", "digamma")),
    *(case("polygamma", n, POSITIVE, dtypes=NO_HALVES, **LOOSE) for n in range(4)),
    *(case("Tensor.polygamma", Data(values=[-0.3, -6.6, 2.0]), n, dtypes=WIDE_FLOATS, **LOOSE) for n in (1, 2, 5)),
    *(special("polygamma", n, Data(values=EDGES), dtypes=WIDE_FLOATS, orders=0) for n in (2, 3)),
    *(case("mvlgamma", Data(*shape, low=2), p, **LOOSE) for shape in ((), (0, 2), (2, 3, 4)) for p in (1, 4)),
    special("multigammaln", Data(5, low=2, high=9), 2, dtypes=("int32",)),
    *(case(name, Data(2, 3, 7, low=0.1, high=9, grad=False), POSITIVE) for name in ("igamma", "igammac")),
    *(table(name, [0.0, 1.0, -1.0, 2.0, INF], [0.0, 1.0, -1.0, 2.0, INF]) for name in ("igamma", "igammac")),
    special("zeta", Data(7, low=1.1, high=9, grad=False), POSITIVE, dtypes=NO_HALVES),
    special("zeta", 3, POSITIVE, dtypes=WIDE_FLOATS),
    special("zeta", Data(7, low=1.1), 2, dtypes=WIDE_FLOATS, orders=0),
    table("special.zeta", [0.0, 1.0, 2.0, 2.5, 3.0], [0.0, 1.0, -1.0, -2.25, 0.5, -INF]),
    refusal("polygamma", -1, POSITIVE),
    refusal("mvlgamma", POSITIVE, 0),
    refusal("mvlgamma", POSITIVE, 1, dtypes=("bool",)),
    refusal("igamma", POSITIVE, POSITIVE, dtypes=("int64",)),
    refusal(lambda m, a, x: m.igamma(a.requires_grad_(), x).sum().backward(), POSITIVE, POSITIVE),
    refusal(lambda m, s, q: m.special.zeta(s.requires_grad_(), q).sum().backward(), POSITIVE, POSITIVE),
)

test_normal_distribution = check_cases(
    *(special(name, Data(2, 3, 7), dtypes=NO_HALVES) for name in ("erfcx", "log_ndtr")),
    special("log_ndtr", Data(values=[-40.0, 0.0, 40.0]), dtypes=("float64",), **LOOSE),
    special("ndtr", Data(2, 3, 7), dtypes=ALL),
    special("ndtri", Data(2, 3, 7, low=0.01, high=0.99), dtypes=NO_HALVES),
    special("entr", POSITIVE, dtypes=ALL),
    *(
        special(name, Data(values=[*EDGES, INF, -INF]), dtypes=WIDE_FLOATS, orders=0)
        for name in ("erfcx", "log_ndtr", "ndtr", "ndtri", "entr", "sinc", "i0e", "i1e", "spherical_bessel_j0")
    ),
)

test_bessel = check_cases(
    *(case(name, Data(2, 3, 7), dtypes=ALL) for name in ("i0", "sinc")),
    case("sinc", Data(values=[0.0, 0.015, -0.025]), dtypes=("float64",), orders=1),
    *(special(name, Data(2, 3, 7), dtypes=ALL) for name in ("i0e", "i1", "i1e")),
    *(special(name, Data(values=[0.0, 25.0, -25.0]), dtypes=WIDE_FLOATS, orders=1) for name in ("i0e", "i1", "i1e")),
    *(special(name, POSITIVE, dtypes=NO_HALVES, tolerance=1e-5) for name in BESSEL + MODIFIED),
    *(special(name, Data(values=EDGES), dtypes=("float64",), orders=0, **LOOSE) for name in BESSEL + MODIFIED),
)

test_polynomials = check_cases(
    *(special(name, Data(3, 1, 5), Data(7, 1, low=-2, high=9), dtypes=NO_HALVES) for name in POLYNOMIALS),
    *(table(f"special.{name}", [0.0, 1.0, -1.0, 0.3], [-1.0, -0.5, 2.7, 12.0, NAN, INF]) for name in POLYNOMIALS),
    special("legendre_polynomial_p", Data(5), 3, dtypes=WIDE_FLOATS),
    special("legendre_polynomial_p", 0.3, Data(5), dtypes=WIDE_FLOATS),
)

test_other_names = check_cases(
    *(
        special(name, Data(5, low=0.1, high=0.9), orders=0)
        for name in ("erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "logit", "psi", "round")
    ),
    *(special(name, POSITIVE, POSITIVE, orders=0) for name in ("gammainc", "gammaincc", "xlogy")),
    *(special(name, Data(3, 4), 1, orders=0) for name in ("softmax", "log_softmax", "logsumexp")),
)
