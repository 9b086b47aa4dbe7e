// The circular, hyperbolic and error functions, and their inverses.
#include "ops/transcendental.h"

#include <numbers>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"

namespace rushlight::ops {
namespace {

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;  // at 0

}  // namespace

const Op sin{{
    .signature = "sin(Tensor input)",
    .doc = "The sine.",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * cos(input); },
}};

const Op cos{{
    .signature = "cos(Tensor input)",
    .doc = "The cosine.",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * -sin(input); },
}};

const Op tan{{
    .signature = "tan(Tensor input)",
    .doc = "The tangent.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "result",
    .gradient = [](const Backward& b) { return b.grad() * (1 + square(b.result())); },
}};

const Op asin{{
    .signature = "asin(Tensor input)",
    .doc = "The inverse sine.",
    .aliases = "arcsin",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * rsqrt(1 - square(input)); },
}};

const Op acos{{
    .signature = "acos(Tensor input)",
    .doc = "The inverse cosine.",
    .aliases = "arccos",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * -rsqrt(1 - square(input)); },
}};

const Op atan{{
    .signature = "atan(Tensor input)",
    .doc = "The inverse tangent.",
    .aliases = "arctan",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (1 + square(input)); },
}};

const Op atan2{{
    .signature = "atan2(Tensor input, Tensor other)",
    .doc = "The angle of the point (other, input), from -pi to pi.",
    .aliases = "arctan2",
    .traits = kElementary,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& y, const Tensor& x) -> Tensors {
      const Tensor radius_squared = square(x) + square(y);
      const Tensor scaled = where(eq(radius_squared, 0), 0, b.grad() / radius_squared);
      return {b.needs(0) ? scaled * x : Tensor(), b.needs(1) ? -scaled * y : Tensor()};
    },
}};

const Op hypot{{
    .signature = "hypot(Tensor input, Tensor other)",
    .doc = "sqrt(input * input + other * other), without overflow.",
    .traits = Pointwise | FloatOnly | InPlace,
    .saves = "input for input, other for other, result",
    .gradient = [](const Backward& b, const Tensor& x, const Tensor& y) -> Tensors {
      return {b.needs(0) ? b.grad() * (x / b.result()) : Tensor(), b.needs(1) ? b.grad() * (y / b.result()) : Tensor()};
    },
}};

const Op deg2rad{{
    .signature = "deg2rad(Tensor input)",
    .doc = "Converts angles from degrees to radians.",
    .traits = InPlace,
    .check = check_is_real,
    .composite = [](const Tensor& input) { return input * (std::numbers::pi / 180); },
}};

const Op rad2deg{{
    .signature = "rad2deg(Tensor input)",
    .doc = "Converts angles from radians to degrees.",
    .traits = InPlace,
    .check = check_is_real,
    .composite = [](const Tensor& input) { return input * (180 / std::numbers::pi); },
}};

const Op sinh{{
    .signature = "sinh(Tensor input)",
    .doc = "The hyperbolic sine.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * cosh(input); },
}};

const Op cosh{{
    .signature = "cosh(Tensor input)",
    .doc = "The hyperbolic cosine.",
    .traits = kElementary | Holomorphic | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * sinh(input); },
}};

const Op asinh{{
    .signature = "asinh(Tensor input)",
    .doc = "The inverse hyperbolic sine.",
    .aliases = "arcsinh",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * rsqrt(square(input) + 1); },
}};

const Op acosh{{
    .signature = "acosh(Tensor input)",
    .doc = "The inverse hyperbolic cosine.",
    .aliases = "arccosh",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient =
        [](const Tensor& grad, const Tensor& input) {
          // Two roots, because one would be on the wrong branch for a complex input with a negative real part.
          return grad * (is_complex(input.dtype()) ? rsqrt(input + 1) * rsqrt(input - 1) : rsqrt(square(input) - 1));
        },
}};

const Op atanh{{
    .signature = "atanh(Tensor input)",
    .doc = "The inverse hyperbolic tangent.",
    .aliases = "arctanh",
    .traits = kElementary | Holomorphic,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad / (1 - square(input)); },
}};

const Op erf{{
    .signature = "erf(Tensor input)",
    .doc = "The error function.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * (kErfSlope * exp(-square(input))); },
}};

const Op erfc{{
    .signature = "erfc(Tensor input)",
    .doc = "1 - erf(input), accurate where that is small.",
    .traits = kElementary,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * (-kErfSlope * exp(-square(input))); },
}};

const Op erfinv{{
    .signature = "erfinv(Tensor input)",
    .doc = "The inverse of erf.",
    .traits = kElementary | CastsFloat32OnGpu,
    .saves = "input",
    .gradient = [](const Tensor& grad, const Tensor& input) { return grad * (exp(square(erfinv(input))) / kErfSlope); },
}};

}  // namespace rushlight::ops
