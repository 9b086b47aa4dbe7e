// The pointwise kernels of complex numbers that take one element at a time.
#include "ops/complex.h"

#include <numbers>

#include "core/complex.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/pointwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/transcendental.h"

namespace rushlight::cpu {
namespace {

template <class T>
using Complex = std::complex<T>;

/// Without the library's recovery of infinities from NaNs, which costs a call for each product.
template <class T>
Complex<T> times(Complex<T> a, Complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

/// Divided through by the larger part of the divisor, so that nothing overflows on the way.
template <class T>
Complex<T> over(Complex<T> a, Complex<T> b) {
  if (b == T{0}) return a / std::abs(b.real());
  if (b.imag() == 0) return a / b.real();
  const bool is_flat = std::abs(b.real()) >= std::abs(b.imag());
  const T ratio = is_flat ? b.imag() / b.real() : b.real() / b.imag();
  const T size = is_flat ? b.real() + b.imag() * ratio : b.real() * ratio + b.imag();
  return times(a, is_flat ? Complex<T>(1, -ratio) : Complex<T>(ratio, -1)) / size;
}

template <class T>
Complex<T> power(Complex<T> base, Complex<T> exponent) {
  // Small whole powers are exact where the products are.
  constexpr T kMostFactors = 4;
  if (exponent.imag() == 0 && std::abs(exponent.real()) <= kMostFactors &&
      exponent.real() == std::trunc(exponent.real())) {
    const auto factors = static_cast<int>(std::abs(exponent.real()));
    Complex<T> product = factors > 0 ? base : T{1};
    for (int i = 1; i < factors; ++i) product = times(product, base);
    return exponent.real() < 0 ? over<T>(1, product) : product;
  }
  if (base == T{0} && exponent.real() > 0) return 0;
  return Complex<T>(std::exp(times<double>(exponent, std::log(Complex<double>(base)))));
}

template <class T>
Complex<T> exp_minus_one(Complex<T> z) {
  if (z == T{0}) return {0, z.imag()};
  if (!(std::abs(z.real()) < 1) || !std::isfinite(z.imag())) return std::exp(z) - T{1};
  const T half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

template <class T>
Complex<T> log_of_one_plus(Complex<T> z) {
  if (!(std::abs(z) < T{0.5})) return std::log(z + T{1});
  const T x = z.real();
  return {std::log1p(x * (2 + x) + z.imag() * z.imag()) / 2, std::atan2(z.imag(), 1 + x)};
}

template <class T>
Complex<T> log_of_added_exps(Complex<T> a, Complex<T> b) {
  if (a.real() < b.real()) std::swap(a, b);
  if (std::isinf(a.real()) && a.real() == b.real()) return a.real() < 0 ? b : std::log(std::exp(a) + std::exp(b));
  return a + log_of_one_plus(std::exp(b - a));
}

template <class Function, class T, size_t... Input>
void evaluate(const void* const* inputs, uint32_t repeated, void* output, int64_t count) {
  const std::array from{static_cast<const Complex<T>*>(inputs[Input])...};
  const std::array masks{(((repeated >> Input) & 1U) != 0 ? int64_t{0} : int64_t{-1})...};
  auto* to = static_cast<Complex<T>*>(output);
  for (int64_t i = 0; i < count; ++i) to[i] = Function()(from[Input][i & masks[Input]]...);
}

constexpr int64_t kCheap = 2;
constexpr int64_t kDear = 64;

/// `Function` is a captureless lambda that takes a complex number for each of the operator's parameters.
template <size_t Parameters, class Function>
void implement_complex(const Op& op, int64_t cost, Function /*function*/) {
  check(op.schema().parameters.size() == Parameters, "the function of ", op.name(), " does not match its signature");
  [&]<size_t... Input>(std::index_sequence<Input...>) {
    implement_complex_pointwise(op, evaluate<Function, float, Input...>, evaluate<Function, double, Input...>, cost);
  }(std::make_index_sequence<Parameters>());
}

void implement_logic() {
  implement_complex<2>(ops::eq, kCheap, [](auto a, auto b) { return a == b ? 1.0F : 0.0F; });
  implement_complex<2>(ops::ne, kCheap, [](auto a, auto b) { return a != b ? 1.0F : 0.0F; });
  implement_complex<3>(ops::where, kCheap,
                       [](auto condition, auto a, auto b) { return condition.real() != 0 ? a : b; });
  implement_complex<3>(ops::masked_fill, kCheap,
                       [](auto z, auto mask, auto value) { return mask.real() != 0 ? value : z; });
}

void implement_exponentials() {
  using std::numbers::ln2_v;
  implement_complex<1>(ops::exp, kDear, [](auto z) { return std::exp(z); });
  implement_complex<1>(ops::exp2, kDear,
                       []<class T>(Complex<T> z) { return Complex<T>(std::exp(Complex<double>(z) * ln2_v<double>)); });
  implement_complex<1>(ops::expm1, kDear, [](auto z) { return exp_minus_one(z); });
  implement_complex<1>(ops::log, kDear, [](auto z) { return std::log(z); });
  implement_complex<1>(ops::log2, kDear, []<class T>(Complex<T> z) { return std::log(z) / ln2_v<T>; });
  implement_complex<1>(ops::log10, kDear, [](auto z) { return std::log10(z); });
  implement_complex<1>(ops::log1p, kDear, [](auto z) { return log_of_one_plus(z); });
  implement_complex<1>(ops::sqrt, kDear, [](auto z) { return std::sqrt(z); });
  implement_complex<1>(ops::rsqrt, kDear, []<class T>(Complex<T> z) { return over<T>(1, std::sqrt(z)); });
  implement_complex<2>(ops::pow, kDear, [](auto a, auto b) { return power(a, b); });
  implement_complex<2>(ops::logaddexp, kDear, [](auto a, auto b) { return log_of_added_exps(a, b); });
  implement_complex<1>(ops::sigmoid, kDear, []<class T>(Complex<T> z) {
    return z.real() < 0 ? over(std::exp(z), std::exp(z) + T{1}) : over<T>(1, std::exp(-z) + T{1});
  });
}

void implement_trigonometry() {
  implement_complex<1>(ops::sin, kDear, [](auto z) { return std::sin(z); });
  implement_complex<1>(ops::cos, kDear, [](auto z) { return std::cos(z); });
  implement_complex<1>(ops::tan, kDear, [](auto z) { return std::tan(z); });
  implement_complex<1>(ops::asin, kDear, [](auto z) { return std::asin(z); });
  implement_complex<1>(ops::acos, kDear, [](auto z) { return std::acos(z); });
  implement_complex<1>(ops::atan, kDear, [](auto z) { return std::atan(z); });
  implement_complex<1>(ops::sinh, kDear, [](auto z) { return std::sinh(z); });
  implement_complex<1>(ops::cosh, kDear, [](auto z) { return std::cosh(z); });
  implement_complex<1>(ops::tanh, kDear, [](auto z) { return std::tanh(z); });
  implement_complex<1>(ops::asinh, kDear, [](auto z) { return std::asinh(z); });
  implement_complex<1>(ops::acosh, kDear, [](auto z) { return std::acosh(z); });
  implement_complex<1>(ops::atanh, kDear, [](auto z) { return std::atanh(z); });
}

void join_parts(const Tensor& out, const Tensor& real, const Tensor& imag) {
  const Access real_access = Access::read(real);
  const Access imag_access = Access::read(imag);
  const Access target = Access::write(out);
  const int64_t unit = real.itemsize();
  const Converter copy = converter(real.dtype(), real.dtype());
  // Both parts of a tile are written while it is in the L1 cache.
  constexpr int64_t kTile = 1024;
  Loop(out.sizes(), {Strided(out, target), Strided(real, real_access), Strided(imag, imag_access)})
      .for_each_tile(kTile, [&](const Loop::Tile& tile) {
        const Plane to = tile.planes[0];
        copy(to, tile.planes[1], tile.rows, tile.columns);
        copy({to.data + unit, to.column_step, to.row_step}, tile.planes[2], tile.rows, tile.columns);
      });
}

const KernelFamily family([] {
  implement_logic();
  implement_exponentials();
  implement_trigonometry();
  implement(ops::make_complex, join_parts);
});

}  // namespace
}  // namespace rushlight::cpu
