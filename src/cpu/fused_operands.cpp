#include "cpu/fused_operands.h"

#include <cstring>
#include <limits>

#include "cpu/pointwise_choice.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"

namespace rushlight::cpu {
namespace {

/// Nothing unless the activation is a clamp to a range that holds a number.
template <class T>
std::optional<Bounds<T>> bounds_of(const Op* op, Args numbers) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  Bounds<T> bounds{-kInfinity, kInfinity};
  if (op == &ops::relu) {
    bounds.low = 0;
  } else if (op == &ops::clamp_min) {
    bounds.low = numbers[0].as<T>();
  } else if (op == &ops::clamp_max) {
    bounds.high = numbers[0].as<T>();
  } else if (op == &ops::hardtanh || op == &ops::clamp_between) {
    bounds = {numbers[0].as<T>(), numbers[1].as<T>()};
  } else {
    return std::nullopt;
  }
  return bounds.low <= bounds.high ? std::optional(bounds) : std::nullopt;
}

}  // namespace

template <class T>
EpilogueInput<T>::EpilogueInput(const ops::EpilogueArguments& given, Order order)
    : scale_(given.scale, dtype_of<T>),
      shift_(given.shift, dtype_of<T>),
      addend_(given.addend, dtype_of<T>, order),
      epilogue_{scale_.data<T>(), shift_.data<T>(), addend_.data<T>(), bounds_of<T>(given.activation, given.numbers)} {
  if (given.activation == nullptr || epilogue_.bounds) return;
  activation_.function = choose_function(*given.activation, {}, dtype_of<T>).function;
  activation_.repeated = (2U << static_cast<uint32_t>(given.numbers.size())) - 2;
  for (int64_t i = 0; i < given.numbers.size(); ++i) activation_.numbers[i].fill(given.numbers[i].as<T>());
  epilogue_.activation = &activation_;
}

template class EpilogueInput<float>;
template class EpilogueInput<double>;

float* Packing::open_to_write(const Tensor& packed) const {
  const ops::PackedForm label = packed.numel() == form().numel ? form() : ops::PackedForm();
  std::memcpy(packed.data(), &label, sizeof(label));
  return label.numel > 0 ? packed.data<float>() + kLabelFloats : nullptr;
}

const float* Packing::open_to_read(const Tensor& packed) const {
  if (size == 0 || !packed.defined() || packed.numel() != form().numel || !packed.is_contiguous()) return nullptr;
  ops::PackedForm label;
  std::memcpy(&label, packed.data(), sizeof(label));
  return label == form() ? packed.data<float>() + kLabelFloats : nullptr;
}

}  // namespace rushlight::cpu
