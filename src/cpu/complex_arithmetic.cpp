// Arithmetic on complex numbers, a vector of real parts and a vector of imaginary parts at a time.
#include <algorithm>

#include "cpu/pointwise.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/complex_arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

#include "ops/formulas/hypot.h"

template <class T>
struct Parts {
  Pack<T> real;
  Pack<T> imag;
};

/// Turns two vectors of pairs into parts, and back. The lanes are not in the order of the elements, which is cheaper.
template <class T>
HWY_INLINE Parts<T> transposed(Pack<T> first, Pack<T> second) {
  return {hn::OddEven(hn::DupEven(second.raw), first.raw), hn::OddEven(second.raw, hn::DupOdd(first.raw))};
}

template <class T>
HWY_INLINE Parts<T> select(Condition<T> condition, Parts<T> yes, Parts<T> no) {
  return {select(condition, yes.real, no.real), select(condition, yes.imag, no.imag)};
}

struct Product {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> a, Parts<T> b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
};

template <bool Subtracts>
struct Sum {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> a, Parts<T> b, Parts<T> alpha) {
    // A real factor must leave infinities alone.
    const bool is_real = hn::GetLane(alpha.imag.raw) == 0;
    const Parts<T> term = is_real ? Parts<T>{b.real * alpha.real, b.imag * alpha.real} : Product::apply(b, alpha);
    if constexpr (Subtracts) return {a.real - term.real, a.imag - term.imag};
    return {a.real + term.real, a.imag + term.imag};
  }
};

/// Divided through by the larger part of the divisor, so that nothing overflows on the way.
struct Quotient {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> a, Parts<T> b) {
    const Condition<T> is_flat = abs(b.real) >= abs(b.imag);
    const Pack<T> large = select(is_flat, b.real, b.imag);
    const Pack<T> small = select(is_flat, b.imag, b.real);
    const Pack<T> ratio = small / large;
    const Parts<T> turned = Product::apply(a, select(is_flat, Parts<T>{1, -ratio}, Parts<T>{ratio, -1}));
    // A real divisor leaves infinities alone, and a zero has no sign.
    const Condition<T> is_real = b.imag == 0;
    const Parts<T> top = select(is_real, a, turned);
    const Pack<T> size = select(is_real, select(b.real == 0, 0, b.real), large + small * ratio);
    return {top.real / size, top.imag / size};
  }
};

struct Inverse {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> z) {
    return Quotient::apply(Parts<T>{1, 0}, z);
  }
};

struct Negative {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> z) {
    return {-z.real, -z.imag};
  }
};

struct Conjugate {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> z) {
    return {z.real, -z.imag};
  }
};

struct Modulus {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> z) {
    return {Hypot::apply(z.real, z.imag), 0};
  }
};

struct Direction {
  template <class T>
  static HWY_INLINE Parts<T> apply(Parts<T> z) {
    const Pack<T> size = Hypot::apply(z.real, z.imag);
    return select(size == 0, Parts<T>{0, 0}, Parts<T>{z.real / size, z.imag / size});
  }
};

template <class Formula, class T, size_t... Input>
HWY_FLATTEN void evaluate_parts(const void* const* inputs, uint32_t repeated, void* output, int64_t count) {
  using V = Pack<T>;
  constexpr int64_t kStep = 2 * V::kLanes;
  const std::array from{static_cast<const T*>(inputs[Input])...};
  const std::array masks{(((repeated >> Input) & 1U) != 0 ? int64_t{0} : int64_t{-1})...};
  const auto load = [&](size_t input, int64_t i) HWY_ATTR {
    return transposed(V::load(from[input] + (i & masks[input])),
                      V::load(from[input] + ((i + V::kLanes) & masks[input])));
  };
  auto* to = static_cast<T*>(output);
  const int64_t whole = (2 * count) & -kStep;
  for (int64_t i = 0; i < whole; i += kStep) {
    const Parts<T> result = Formula::apply(load(Input, i)...);
    const auto [first, second] = transposed(result.real, result.imag);
    first.store(to + i);
    second.store(to + i + V::kLanes);
  }
  const int64_t rest = 2 * count - whole;
  if (rest == 0) return;
  std::array<std::array<T, kStep>, sizeof...(Input)> padded{};
  (std::copy_n(from[Input] + (whole & masks[Input]), masks[Input] != 0 ? rest : V::kLanes, padded[Input].data()), ...);
  const std::array<const void*, sizeof...(Input)> copies{padded[Input].data()...};
  std::array<T, kStep> results;
  evaluate_parts<Formula, T, Input...>(copies.data(), repeated, results.data(), V::kLanes);
  std::copy_n(results.data(), rest, to + whole);
}

template <class Formula, size_t... Input>
void implement_on_parts(const Op& op, int64_t cost, std::index_sequence<Input...> /*inputs*/) {
  check(op.schema().parameters.size() == sizeof...(Input), "the formula of ", op.name(),
        " does not match its signature");
  implement_complex_pointwise(op, evaluate_parts<Formula, float, Input...>, evaluate_parts<Formula, double, Input...>,
                              cost);
}

}  // namespace

void implement_complex_arithmetic() {
  constexpr int64_t kCheap = 2;
  constexpr int64_t kDividing = 8;
  constexpr std::make_index_sequence<1> kUnary;
  constexpr std::make_index_sequence<2> kBinary;
  constexpr std::make_index_sequence<3> kWithAlpha;
  implement_on_parts<Sum<false>>(ops::add, kCheap, kWithAlpha);
  implement_on_parts<Sum<true>>(ops::sub, kCheap, kWithAlpha);
  implement_on_parts<Product>(ops::mul, kCheap, kBinary);
  implement_on_parts<Quotient>(ops::div, kDividing, kBinary);
  implement_on_parts<Inverse>(ops::reciprocal, kDividing, kUnary);
  implement_on_parts<Negative>(ops::neg, kCheap, kUnary);
  implement_on_parts<Conjugate>(ops::conjugate, kCheap, kUnary);
  implement_on_parts<Modulus>(ops::abs, kDividing, kUnary);
  implement_on_parts<Direction>(ops::sgn, kDividing, kUnary);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_complex_arithmetic)
