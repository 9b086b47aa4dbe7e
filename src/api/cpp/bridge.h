// Between the public types, in `rushlight::v1`, and the internal ones of the same names, in `rushlight`.
#pragma once

#include "api/handle.h"
#include "api/initialize.h"
#include "rushlight/tensor.h"

namespace rushlight::api {

/// `outward` and `inward` convert these by their numbers.
static_assert(static_cast<int>(v1::DType::Complex128) == kDTypeCount - 1 &&
              static_cast<int>(v1::DeviceType::Meta) == static_cast<int>(DeviceType::Meta) &&
              static_cast<int>(v1::MemoryFormat::ChannelsLast3d) == static_cast<int>(MemoryFormat::ChannelsLast3d) &&
              static_cast<int>(v1::ErrorKind::LinAlg) == static_cast<int>(ErrorKind::LinAlg));

inline DType inward(v1::DType dtype) {
  check<ErrorKind::Value>(static_cast<int>(dtype) < kDTypeCount, "there is no dtype ", static_cast<int>(dtype));
  return static_cast<DType>(dtype);
}
inline MemoryFormat inward(v1::MemoryFormat format) { return static_cast<MemoryFormat>(format); }
inline Tensor inward(const v1::Tensor& tensor) { return from_handle(tensor.handle()); }
inline Ints inward(const std::vector<int64_t>& values) { return {values.data(), std::ssize(values)}; }
Device inward(v1::Device device);
Scalar inward(v1::Scalar number);
Tensors inward(const std::vector<v1::Tensor>& tensors);
/// As `inward`, but it raises for an undefined tensor.
Tensor required(const v1::Tensor& tensor);
Tensors required(const std::vector<v1::Tensor>& tensors);

inline v1::DType outward(DType dtype) { return static_cast<v1::DType>(dtype); }
inline v1::Device outward(Device device) { return {static_cast<v1::DeviceType>(device.type), device.index}; }
inline v1::Tensor outward(const Tensor& tensor) { return v1::Tensor::adopt(to_handle(tensor)); }
inline std::vector<int64_t> outward(Ints values) { return {values.begin(), values.end()}; }
v1::Scalar outward(Scalar number);
std::vector<v1::Tensor> outward(TensorList tensors);

[[noreturn]] void throw_outward(Error& error, std::string_view culprit);

/// Runs the body of the public function `name`, whose errors thereby become the public type.
template <class Body>
decltype(auto) guarded(std::string_view name, const Body& body) {
  try {
    initialize();
    return body();
  } catch (Error& error) {
    throw_outward(error, name);
  }
}

/// Runs the user's code for the library, which may have been called from another language.
template <class Body>
decltype(auto) call_user(const Body& body) {
  try {
    return body();
  } catch (const v1::Error& error) {
    throw Error(static_cast<ErrorKind>(error.kind()), error.what());
  }
}

}  // namespace rushlight::api
