#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op lgamma, digamma, polygamma, igamma, igammac, zeta, entr, erfcx, ndtr, log_ndtr, ndtri;
extern const Op sinc, i0, i0e, i1, i1e, airy_ai, bessel_j0, bessel_j1, bessel_y0, bessel_y1, modified_bessel_i0,
    modified_bessel_i1, modified_bessel_k0, modified_bessel_k1, scaled_modified_bessel_k0, scaled_modified_bessel_k1,
    spherical_bessel_j0;
extern const Op chebyshev_polynomial_t, chebyshev_polynomial_u, chebyshev_polynomial_v, chebyshev_polynomial_w,
    shifted_chebyshev_polynomial_t, shifted_chebyshev_polynomial_u, shifted_chebyshev_polynomial_v,
    shifted_chebyshev_polynomial_w, hermite_polynomial_h, hermite_polynomial_he, laguerre_polynomial_l,
    legendre_polynomial_p;

}  // namespace rushlight::ops
