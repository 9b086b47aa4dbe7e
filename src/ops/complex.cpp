// Making complex tensors, and taking them apart.
#include "ops/complex.h"

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/transcendental.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor itself(const Tensor& input) { return input; }

Tensor conjugated(const Tensor& input) { return is_complex(input.dtype()) ? conjugate(input) : input; }

void check_are_parts(const Tensor& first, const Tensor& second) {
  const DType dtype = first.dtype();
  check(is_floating(dtype) && dtype != DType::BFloat16 && second.dtype() == dtype,
        "expected two tensors that are both float16, float32 or float64, but got ", dtype, " and ", second.dtype());
}

/// A hidden layout is in terms of whole elements, so it cannot serve a view of another size of element.
void give_up_hidden_layout(const Tensor& input) {
  if (input.storage().layout()) input.storage().address();
}

}  // namespace

Tensor parts_of(const Tensor& input) {
  Dims sizes(input.sizes());
  Dims strides(input.strides());
  for (int64_t& stride : strides) stride *= 2;
  sizes.push_back(2);
  strides.push_back(1);
  Tensor parts = input.alias(sizes, strides, 2 * input.offset());
  parts.impl()->dtype = real_dtype(input.dtype());
  return parts;
}

Tensor complex_product(const Tensor& a, const Tensor& b, FunctionRef<Tensor(const Tensor&, const Tensor&)> product) {
  // Each part is read twice, so it is made dense once.
  const Tensor a_real = clone(real(a));
  const Tensor a_imag = clone(imag(a));
  const Tensor b_real = clone(real(b));
  const Tensor b_imag = clone(imag(b));
  return complex(product(a_real, b_real) - product(a_imag, b_imag), product(a_real, b_imag) + product(a_imag, b_real));
}

const Op view_as_real{{
    .signature = "view_as_real(Tensor input)",
    .doc = "A view of a complex tensor as real numbers, with a new last dimension for the two parts.",
    .traits = View | FunctionOnly,
    .shape =
        [](const Tensor& input) {
          check(is_complex(input.dtype()), "expected a complex tensor, but got ", input.dtype());
          give_up_hidden_layout(input);
          return parts_of(input);
        },
    .gradient = [](const Tensor& grad) { return complex(select(grad, -1, 0), select(grad, -1, 1)); },
}};

const Op view_as_complex{{
    .signature = "view_as_complex(Tensor input)",
    .doc = "A view of pairs along the last dimension as complex numbers.",
    .traits = View | FunctionOnly,
    .shape =
        [](const Tensor& input) {
          check_are_parts(input, input);
          check(input.dim() > 0 && input.size(-1) == 2 && input.stride(-1) == 1,
                "expected a last dimension of size 2 and stride 1, but got the shape ", input.sizes(),
                " and the strides ", input.strides());
          Dims strides(input.strides().first(input.dim() - 1));
          for (int64_t dim = 0; dim < strides.size(); ++dim) {
            check(strides[dim] % 2 == 0 || input.size(dim) == 1, "all strides but the last must be even, but they are ",
                  input.strides());
            strides[dim] /= 2;
          }
          check(input.offset() % 2 == 0, "the storage offset must be even, but it is ", input.offset());
          give_up_hidden_layout(input);
          return input.alias_as(complex_dtype(input.dtype()), input.sizes().first(strides.size()), strides,
                                input.offset() / 2);
        },
    .gradient = [](const Tensor& grad) { return view_as_real(grad); },
}};

const Op real{{
    .signature = "real(Tensor input)",
    .doc = "A view of the real part of a complex tensor. Any other tensor is its own.",
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input) { return is_complex(input.dtype()) ? select(view_as_real(input), -1, 0) : input; },
}};

const Op imag{{
    .signature = "imag(Tensor input)",
    .doc = "A view of the imaginary part of a complex tensor.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input) { return select(view_as_real(input), -1, 1); },
}};

const Op complex{{
    .signature = "complex(Tensor real, Tensor imag)",
    .doc = "The complex numbers with these parts.",
    .traits = FunctionOnly | ExactOut,
    .check = check_are_parts,
    .composite = [](const Tensor& x, const Tensor& y) { return make_complex(x, y); },
}};

const Op make_complex{{
    .signature = "_complex(Tensor real, Tensor imag)",
    .traits = Internal,
    .shape =
        [](Args args) {
          const Tensor& x = args[0].tensor();
          const Tensor& y = args[1].tensor();
          check_are_parts(x, y);
          const Dims shape = pointwise_shape(args);
          const Tensor& model = x.sizes() == shape && x.dim() > 0 ? x : y;
          const Dims strides =
              model.sizes() == shape ? dense_strides_like(shape, model.strides()) : contiguous_strides(shape);
          return Tensor::empty_strided(shape, strides, complex_dtype(x.dtype()), model.device());
        },
    .gradient = [](const Backward& b) -> Tensors { return {real(b.grad()), imag(b.grad())}; },
}};

const Op polar{{
    .signature = "polar(Tensor abs, Tensor angle)",
    .doc = "The complex numbers at these distances from zero, and at these angles.",
    .traits = FunctionOnly | ExactOut | CastsFloat32,
    .check = check_are_parts,
    .composite = [](const Tensor& radius,
                    const Tensor& turn) { return complex(radius * cos(turn), radius * sin(turn)); },
}};

const Op angle{{
    .signature = "angle(Tensor input)",
    .doc =
        "The angle in the complex plane, from -pi to pi. For a real number it is pi if that is negative, and else 0.",
    .traits = Pointwise | FloatResult,
    .gradient = flat_gradient,
    .on_complex = [](const Tensor& input) { return atan2(imag(input), real(input)); },
}};

const Op isreal{{
    .signature = "isreal(Tensor input)",
    .doc = "Which elements have no imaginary part.",
    .composite =
        [](const Tensor& input) {
          return is_complex(input.dtype()) ? eq(imag(input), 0) : ones_like(input, DType::Bool);
        },
}};

const Op conjugate{{
    .signature = "_conjugate(Tensor input)",
    .traits = Pointwise | Internal | Complex,
    .gradient = [](const Tensor& grad) { return conj(grad); },
}};

const Op conj{{
    .signature = "conj(Tensor input)",
    .doc = "The complex conjugate, as a new tensor. A real tensor is its own.",
    .composite = conjugated,
}};

const Op conj_physical{{
    .signature = "conj_physical(Tensor input)",
    .doc = "The complex conjugate, as a new tensor. A real tensor is its own.",
    .traits = InPlace,
    .composite = conjugated,
}};

const Op adjoint{{
    .signature = "adjoint(Tensor input)",
    .doc = "The conjugate with the last two dimensions swapped. Of a real tensor, it is a view.",
    .composite =
        [](const Tensor& input) {
          check(input.dim() != 1, "expected a matrix or a batch of them, but got the shape ", input.sizes());
          return conj(input.dim() == 0 ? input : transpose(input, -2, -1));
        },
}};

const Op resolve_conj{{
    .signature = "resolve_conj(Tensor input)",
    .doc = "The tensor itself, as no conjugation or negation is ever left pending.",
    .aliases = "resolve_neg",
    .composite = itself,
}};

const Op is_conj{{
    .signature = "is_conj(Tensor input) -> bool",
    .doc = "False, as no conjugation or negation is ever left pending.",
    .aliases = "is_neg",
    .composite = [](const Tensor& /*input*/) { return Tensor::from_scalar(false, DType::Bool); },
}};

}  // namespace rushlight::ops
