#include "dispatch/value.h"

namespace rushlight {

void Value::fail_kind(Kind expected) const {
  static constexpr std::array kNames{
      "None",     "a tensor", "a bool",   "an int",          "a float",    "a list of ints", "a list of tensors",
      "a string", "a dtype",  "a device", "a memory format", "a generator"};
  fail<ErrorKind::Type>("expected ", kNames[static_cast<size_t>(expected)], ", but got ",
                        kNames[static_cast<size_t>(kind_)]);
}

const Tensor& Value::undefined_tensor() const {
  static const Tensor undefined;
  if (!is_none()) fail_kind(Kind::Tensor);
  return undefined;
}

}  // namespace rushlight
