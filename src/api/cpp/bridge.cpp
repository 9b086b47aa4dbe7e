#include "api/cpp/bridge.h"

#include <complex>

namespace rushlight::api {

Device inward(v1::Device device) {
  const auto type = static_cast<DeviceType>(device.type());
  return device.index() == -1 ? Device{type} : Device::with_index(type, device.index());
}

Scalar inward(v1::Scalar number) {
  using enum v1::Scalar::Kind;
  switch (number.kind()) {
    case Bool: return number.to<bool>();
    case Signed: return number.to<int64_t>();
    case Unsigned: return number.to<uint64_t>();
    case Floating: return number.to<double>();
    case Complex: break;
  }
  const auto parts = number.to<std::complex<double>>();
  return Scalar::complex(parts.real(), parts.imag());
}

Tensors inward(const std::vector<v1::Tensor>& tensors) {
  Tensors converted;
  for (const v1::Tensor& tensor : tensors) converted.push_back(inward(tensor));
  return converted;
}

Tensor required(const v1::Tensor& tensor) {
  check<ErrorKind::Type>(tensor.defined(), "the tensor is undefined");
  return inward(tensor);
}

Tensors required(const std::vector<v1::Tensor>& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i)
    check<ErrorKind::Type>(tensors[i].defined(), "tensor ", i, " of the list is undefined");
  return inward(tensors);
}

v1::Scalar outward(Scalar number) {
  switch (number.category()) {
    case Category::Bool: return number.to<bool>();
    case Category::Integer: return number.is_beyond_int64() ? v1::Scalar(number.to<uint64_t>()) : number.to<int64_t>();
    case Category::Floating: return number.to<double>();
    case Category::Complex: break;
  }
  return std::complex(number.real().to<double>(), number.imag().to<double>());
}

std::vector<v1::Tensor> outward(TensorList tensors) {
  std::vector<v1::Tensor> converted;
  converted.reserve(tensors.size());
  for (const Tensor& tensor : tensors) converted.push_back(outward(tensor));
  return converted;
}

void throw_outward(Error& error, std::string_view culprit) {
  if (!culprit.empty()) error.blame(culprit);
  throw v1::Error(error.what(), static_cast<v1::ErrorKind>(error.kind()));
}

}  // namespace rushlight::api
