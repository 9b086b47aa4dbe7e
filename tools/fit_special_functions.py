"""Writes src/cpu/special/fits.h, the polynomials behind the special functions:

./dev python tools/fit_special_functions.py
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mpmath import mp

HEADER = Path(__file__).resolve().parent.parent / "src/cpu/special/fits.h"
NODES = 48
TOLERANCE = 2.0**-54
Function = Callable[[Any], Any]


def fit(name: str, meaning: str, function: Function, low: float, high: float) -> str:
    """Interpolates at Chebyshev's nodes, and drops the terms that a double would not notice."""
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    centre, scale = (low + high) / 2, 2 / (high - low)
    values = [function(centre + mp.cos(angle) / scale) for angle in angles]
    series = [mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES for k in range(NODES)]
    while abs(series[-1]) < TOLERANCE * max(map(abs, values)):
        series.pop()
    if len(series) > NODES - 8:
        raise ValueError(f"{name} needs too many terms")
    powers = [mp.zero] * len(series)
    previous, current = [0, 1], [1]
    for weight in series:
        for k, count in enumerate(current):
            if count:
                powers[k] += weight * count
        previous, current = current, [2 * a - b for a, b in zip([0, *current], [*previous, 0, 0], strict=False)]
    terms = textwrap.fill(
        ", ".join(repr(float(x)) for x in powers), 118, initial_indent="    ", subsequent_indent="    "
    )
    return f"/// {meaning}\ninline constexpr Fit<{len(powers)}> {name}{{{centre!r}, {scale!r}, {{\n{terms}}}}};\n"


def wave(first: Any, second: Any, phase: Any, is_cosine: bool) -> Any:
    """P or Q, where first = P cos(phase) - Q sin(phase) and second = P sin(phase) + Q cos(phase)."""
    return (
        first * mp.cos(phase) + second * mp.sin(phase) if is_cosine else second * mp.cos(phase) - first * mp.sin(phase)
    )


def bessel_fits(n: int) -> list[str]:
    def of_root(function: Function) -> Function:
        return lambda square: function(mp.sqrt(square))

    def of_inverse(function: Function) -> Function:
        return lambda inverse: function(1 / inverse)

    def amplitude(is_cosine: bool) -> Function:
        def function(x: Any) -> Any:
            value = wave(mp.besselj(n, x), mp.bessely(n, x), x - (2 * n + 1) * mp.pi / 4, is_cosine)
            return value * mp.sqrt(x / 2) * (1 if is_cosine else x)

        return of_inverse(lambda square: function(mp.sqrt(square)))

    def near_j(x: Any) -> Any:
        return (mp.besselj(n, x) / x**n * 2**n - 1) / x**2

    def near_y(x: Any) -> Any:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    def near_k(x: Any) -> Any:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def far_i(x: Any) -> Any:
        return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

    def far_k(x: Any) -> Any:
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    j = ["J0(x) = 1 + x² f(x²)", "J1(x) = x/2 (1 + x² f(x²))"][n]
    y = ["Y0(x) = 2/π log(x) J0(x) + f(x²)", "Y1(x) = 2/π (log(x) J1(x) - 1/x) + x f(x²)"][n]
    k = ["K0(x) = f(x²) - log(x) I0(x)", "K1(x) = x f(x²) + log(x) I1(x) + 1/x"][n]
    far = f"√x (J{n}(x) + i Y{n}(x)) = (f(1/x²) + i g(1/x²) / x) (1 - i) e^(ix){' / i' * n}"
    return [
        fit(f"kNearJ{n}", f"{j}, up to 5.", of_root(near_j), 0, 25),
        fit(f"kNearY{n}", f"{y}, up to 5.", of_root(near_y), 0, 25),
        fit(f"kInPhase{n}", f"{far}, from 5 on.", amplitude(True), 0, 1 / 25),
        fit(f"kOutOfPhase{n}", "The g of that.", amplitude(False), 0, 1 / 25),
        fit(f"kFarI{n}", f"I{n}(x) = f(1/x) e^x / √x, from 8 on.", of_inverse(far_i), 0, 1 / 8),
        fit(f"kNearK{n}", f"{k}, up to 2.", of_root(near_k), 0, 4),
        fit(f"kFarK{n}", f"K{n}(x) = f(1/x) e^-x / √x, from 2 on.", of_inverse(far_k), 0, 1 / 2),
    ]


def airy_fits() -> list[str]:
    def size(phase: Any) -> Any:
        return mp.cbrt(1.5 * phase) ** 2

    def decay(inverse: Any) -> Any:
        return mp.airyai(size(1 / inverse)) * mp.exp(1 / inverse) * mp.root(size(1 / inverse), 4)

    def amplitude(is_cosine: bool) -> Function:
        def function(inverse_square: Any) -> Any:
            phase = 1 / mp.sqrt(inverse_square)
            x = size(phase)
            value = wave(mp.airyai(-x), -mp.airybi(-x), phase - mp.pi / 4, is_cosine)
            return value * mp.root(x, 4) / mp.sqrt(2) * (1 if is_cosine else phase)

        return function

    return [
        fit("kNearAiry", "Ai(x) = f(x), from -4 to 2.", mp.airyai, -4, 2),
        fit("kAiryDecay", "Ai(x) = f(1/ζ) e^-ζ / ∜x from 2 on, where ζ = ⅔ |x|^1.5.", decay, 0, 0.5304),
        fit("kAiryInPhase", "Below -4, ∜|x| Ai(x) oscillates in ζ as √x J0(x) does in x.", amplitude(True), 0, 0.0352),
        fit("kAiryOutOfPhase", "The g of that.", amplitude(False), 0, 0.0352),
    ]


def tail_quantile(log_depth: Any) -> Any:
    depth = mp.exp(log_depth)
    return mp.findroot(lambda x: mp.log(mp.ncdf(-x)) + depth**2 / 2, depth) / depth


def main() -> None:
    mp.dps = 30
    quantile = "The normal quantile of p is -s f(log s) up to p = 0.006, where s = √(-2 log p)."
    fits = [*bessel_fits(0), *bessel_fits(1), *airy_fits(), fit("kTailQuantile", quantile, tail_quantile, 1.16, 3.66)]
    HEADER.write_text(
        "// Written by tools/fit_special_functions.py.\n#pragma once\n\n#include <array>\n#include <cstddef>\n\n"
        "namespace rushlight::cpu::special {\n\n"
        "/// A function f(t) as a polynomial in (t - centre) * scale.\n"
        "template <size_t Terms>\nstruct Fit {\n  double centre;\n  double scale;\n"
        "  std::array<double, Terms> coefficients;\n};\n\n"
        f"// clang-format off\n{''.join(fits)}// clang-format on\n\n}}  // namespace rushlight::cpu::special\n"
    )


if __name__ == "__main__":
    main()
