// Convolutions and products that also do what follows them. Only `compile` calls these, and only where they have a
// kernel.
#pragma once

#include <array>

#include "dispatch/op.h"

namespace rushlight::ops {

/// The last arguments of these are `EpilogueArguments`. `packed` is optional, and only ever changes their speed.
extern const Op fused_convolution, fused_product;
extern const Op gated_input_gradient;
/// These make `packed`, in a form that only the device's kernels know. It is empty if it would gain nothing.
extern const Op pack_filters, pack_factor;

/// `activation(sums * scale + shift + addend, numbers...)`, of which any part may be absent.
struct EpilogueArguments {
  static constexpr int64_t kCount = 7;
  static EpilogueArguments from(Args args);

  const Tensor& scale;   ///< one for each channel, or column
  const Tensor& shift;   ///< likewise
  const Tensor& addend;  ///< of the result's shape
  const Op* activation;
  Args numbers;
};

/// Whether an epilogue can end in this pointwise operator, with numbers for all of its arguments but the first.
bool is_activation(const Op& op);

/// What a device's kernel makes of the arguments of a packing record.
struct PackedForm {
  int64_t numel = 0;
  std::array<uint64_t, 2> kind{};  ///< tells the forms of one weight apart

  bool operator==(const PackedForm&) const = default;
};

/// `args` must pass the record's checks.
PackedForm packed_form(const Op& op, Args args);
void register_packed_form(const Op& op, DeviceType device, PackedForm (*form_of)(Args args));

}  // namespace rushlight::ops
