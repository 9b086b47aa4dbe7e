"""Whether two libraries' results of a case are the same."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from rushlight._autoprof.case import Agreement

# Relative to a value and to the mean magnitude of its tensor. The operators' own tests hold them to much less; this
# has to admit float32 sums of millions of terms in any order.
TOLERANCE = 2e-3
HALF_TOLERANCE = 2e-2
# Moments are compared where there are this many draws, to this fraction of their standard deviation. That is over
# four standard errors, and leaves room for dropout, which draws only once for a whole channel.
LEAST_DRAWS = 1000
MOMENT_TOLERANCE = 0.2


def _magnitude(values: Any) -> float:
    finite = np.abs(values[np.isfinite(values)])
    return float(finite.mean(dtype=np.float64)) if finite.size else 0.0


def compare_arrays(ours: Any, theirs: Any, dtype: str, agreement: Agreement) -> str | None:
    """How two arrays of one shape differ, if they do."""
    if agreement == "shapes" or (agreement == "moments" and ours.size < LEAST_DRAWS):
        return None
    if agreement == "moments":
        moments = [(values.mean(dtype=np.float64), values.std(dtype=np.float64)) for values in (ours, theirs)]
        if np.allclose(moments[0], moments[1], rtol=1e-6, atol=MOMENT_TOLERANCE * moments[1][1]):
            return None
        return "the mean and deviation are {:.3g} and {:.3g}, not {:.3g} and {:.3g}".format(*moments[0], *moments[1])
    if agreement == "magnitudes":
        ours, theirs = np.abs(ours), np.abs(theirs)
    if theirs.dtype.kind in "fc":
        tolerance = HALF_TOLERANCE if dtype.endswith(("float16", "complex32")) else TOLERANCE
        # The error of a singular vector is in proportion to its norm, however small most of its elements are.
        scale = theirs.max() if agreement == "magnitudes" else _magnitude(theirs)
        wrong = ~np.isclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    else:
        wrong = ours != theirs
    if not wrong.any():
        return None
    return f"{wrong.sum()} of {wrong.size} values differ, as {ours[wrong][0]} from {theirs[wrong][0]}"


def compare_digests(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], agreement: Agreement) -> str | None:
    """How the results differ, if they do, given what `trial.digest` made of them."""
    forms = [", ".join(digest["form"] for digest in side) for side in (ours, theirs)]
    if forms[0] != forms[1]:
        return f"the results are {forms[0]}, not {forms[1]}"
    for pair in list(zip(ours, theirs, strict=True))[: 1 if agreement == "first" else None]:
        mine, other = (np.frombuffer(base64.b64decode(side["sample"][1]), side["sample"][0]) for side in pair)
        if difference := compare_arrays(mine, other, pair[0]["form"].partition("[")[0], agreement):
            return difference
        means = [complex(*side["mean"]) for side in pair]
        is_close = np.isclose(means[0], means[1], rtol=TOLERANCE, atol=TOLERANCE * _magnitude(other), equal_nan=True)
        if agreement in ("values", "first") and not is_close:
            return f"the mean is {means[0].real:.6g}, not {means[1].real:.6g}"
    return None
