// The arguments that fused convolutions and products have beyond those of plain ones, as arrays.
#pragma once

#include "cpu/dense.h"
#include "cpu/engine.h"
#include "cpu/gemm/epilogue.h"
#include "ops/fused_products.h"

namespace rushlight::cpu {

/// For float and double.
template <class T>
class EpilogueInput {
 public:
  /// `order` is that of the result.
  EpilogueInput(const ops::EpilogueArguments& given, Order order);
  EpilogueInput(const EpilogueInput&) = delete;
  EpilogueInput& operator=(const EpilogueInput&) = delete;

  const Epilogue<T>& get() const { return epilogue_; }

 private:
  DenseInput scale_;
  DenseInput shift_;
  DenseInput addend_;
  Activation<T> activation_{};
  Epilogue<T> epilogue_;
};

/// The form in which a kernel wants a weight. That can change with the settings between packing a weight and using it,
/// so a packed tensor starts with a label, and one with another label is not used.
struct Packing {
  ops::PackedForm form() const {
    return {size > 0 ? kLabelFloats + size : 0, {static_cast<uint64_t>(engine), variant}};
  }
  /// Labels the tensor, and returns where the weight goes; or null, if the tensor was made for another form.
  float* open_to_write(const Tensor& packed) const;
  /// The weight, or null if the tensor is undefined or holds another form.
  const float* open_to_read(const Tensor& packed) const;

  static constexpr int64_t kLabelFloats = kAlignment / sizeof(float);

  Engine engine = Engine::Direct;
  int64_t size = 0;  ///< in floats; 0 if the weight is best used as it is
  uint64_t variant = 0;
};

}  // namespace rushlight::cpu
