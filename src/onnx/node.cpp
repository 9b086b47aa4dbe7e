#include "onnx/node.h"

#include <algorithm>

#include "ops/copy.h"
#include "ops/reshape.h"
#include "ops/subscript.h"

namespace rushlight::onnx {
namespace {

template <class Visitor>
void for_each_element(const Tensor& tensor, const Visitor& visitor) {
  if (!tensor.defined() || tensor.numel() == 0) return;
  const bool is_plain = tensor.device() == Device{} && tensor.is_contiguous();
  const Tensor plain = is_plain ? tensor : ops::contiguous(ops::to(tensor, Device{}));
  const std::byte* data = plain.data();
  for (int64_t i = 0; i < plain.numel(); ++i) visitor(Scalar::load(data + i * plain.itemsize(), plain.dtype()));
}

Tensor sent_to(const Tensor& tensor, Device device) { return device == Device{} ? tensor : ops::to(tensor, device); }

}  // namespace

Call::Call(const Node& node, const Data& data) : node_(node), data_(data) {
  for (const Datum& datum : data) {
    const Tensor* tensor = std::get_if<Tensor>(&datum);
    inputs_.push_back(tensor != nullptr ? *tensor : Tensor());
  }
}

const Sequence& Call::sequence(int64_t input) const {
  const Sequence* items = std::get_if<Sequence>(&data_[input]);
  if (items == nullptr) fail<ErrorKind::Type>("expected a sequence, but got a tensor");
  return *items;
}

const Tensor& Call::operator[](int64_t input) const {
  static const Tensor none;
  return input < inputs_.size() ? inputs_[input] : none;
}

int64_t Call::wrap(int64_t axis, int64_t extra) const {
  const int64_t rank = inputs_[0].dim() + extra;
  check<ErrorKind::Index>(axis >= -rank && axis < rank, "the axis ", axis, " is out of range for the shape ",
                          inputs_[0].sizes());
  return axis < 0 ? axis + rank : axis;
}

const Attribute& Call::attribute(std::string_view name) const {
  static const Attribute none;
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  return found == node_.attributes.end() ? none : *found;
}

int64_t Call::integer(std::string_view name) const {
  const Ints values = integers(name);
  return values.empty() ? 0 : values[0];
}

double Call::real(std::string_view name) const {
  const Attribute& found = attribute(name);
  return found.reals.empty() ? static_cast<double>(integer(name)) : found.reals[0];
}

std::string_view Call::string(std::string_view name) const {
  const Attribute& found = attribute(name);
  return found.strings.empty() ? std::string_view() : found.strings[0];
}

Dims Call::integers(std::string_view name, int64_t input) const {
  return has(input) ? read_integers((*this)[input]) : Dims(integers(name));
}

Dims read_integers(const Tensor& tensor) {
  Dims values;
  for_each_element(tensor, [&](Scalar value) { values.push_back(value.to<int64_t>()); });
  return values;
}

std::vector<double> read_reals(const Tensor& tensor) {
  std::vector<double> values;
  for_each_element(tensor, [&](Scalar value) { values.push_back(value.to<double>()); });
  return values;
}

Scalar read_scalar(const Tensor& tensor) {
  check(tensor.numel() == 1, "expected a single number, but got a tensor of shape ", tensor.sizes());
  Scalar result = 0;
  for_each_element(tensor, [&](Scalar value) { result = value; });
  return result;
}

Tensor integer_tensor(Ints values, Device device) {
  const Tensor tensor = Tensor::empty({values.size()}, DType::Int64);
  std::ranges::copy(values, tensor.data<int64_t>());
  return sent_to(tensor, device);
}

Tensor real_tensor(const std::vector<double>& values, DType dtype, Device device) {
  const Tensor tensor = Tensor::empty({std::ssize(values)}, dtype);
  std::byte* data = tensor.data();
  for (int64_t i = 0; i < tensor.numel(); ++i) Scalar(values[i]).store(data + i * tensor.itemsize(), dtype);
  return sent_to(tensor, device);
}

Tensor slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step) {
  ops::Subscript key(input);
  for (int64_t i = 0; i < dim; ++i) key.add_slice(0, INT64_MAX, 1);
  key.add_slice(start, stop, step);
  return key.read();
}

Tensor along(const Tensor& vector, int64_t dim, int64_t rank) {
  check(dim < rank, "expected an input of more than ", dim, " dimensions, but it has ", rank);
  Dims shape(rank, 1);
  shape[dim] = vector.numel();
  return ops::reshape(vector, shape);
}

}  // namespace rushlight::onnx
