// A node of an ONNX model, and what the rule of its operator is given.
#pragma once

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/dim_range.h"

namespace rushlight::onnx {

using ops::dims_between;

/// An optional is just its element, or else an undefined tensor.
using graph::Datum;
using Data = std::vector<Datum>;
using Sequence = std::vector<Tensor>;

/// One of the fields is filled. A single number or string is a list of one.
struct Attribute {
  std::string name;
  Dims integers;
  std::vector<double> reals;
  std::vector<std::string> strings;
  std::optional<Scalar> element;  ///< of a tensor, which has only one
  std::shared_ptr<const graph::Graph> graph;
};

/// The reader has checked the node against its operator's schema, and filled in the attributes' defaults.
struct Node {
  struct Input {
    int64_t element_type = 0;        ///< ONNX's number for it; 0 if the input is left out
    std::optional<Scalar> number{};  ///< of a constant with one element
  };
  struct Output {
    int64_t element_type = 0;      ///< 0 if the output is left out
    DType dtype = DType::Float32;  ///< which follows the module's conversions
    bool is_optional = false;
    Dims empty_shape{};  ///< of what a loop collects, if it never runs
  };

  std::string op;
  std::string name;
  int64_t version = 0;  ///< the opset that introduced this form of the operator
  std::vector<Attribute> attributes;
  /// A node with graphs has further inputs after its own: the outer values that they use.
  std::vector<Input> inputs;
  int64_t captured = 0;
  std::vector<Output> outputs;

  Device device;
  bool is_on_host = false;  ///< whether it is a step of the arithmetic on shapes
  bool is_training = false;
  bool updates_statistics = false;
  std::shared_ptr<std::mt19937> twister;  ///< for a node with a seed
};

class Call {
 public:
  /// Both must outlive the call.
  Call(const Node& node, const Data& data);

  const Node& node() const { return node_; }
  int64_t version() const { return node_.version; }
  DType dtype() const { return node_.outputs[0].dtype; }
  Device device() const { return node_.device; }
  int64_t output_count() const { return std::ssize(node_.outputs); }
  bool wants(int64_t output) const { return output < output_count() && node_.outputs[output].element_type != 0; }

  TensorList inputs() const { return inputs_; }
  const Data& data() const { return data_; }
  const Sequence& sequence(int64_t input) const;
  /// Undefined if it is left out, or is a sequence.
  const Tensor& operator[](int64_t input) const;
  bool has(int64_t input) const { return (*this)[input].defined(); }
  /// Nothing unless the input is a constant with one element. Using it needs no tensor to be read.
  const std::optional<Scalar>& number(int64_t input) const { return node_.inputs[input].number; }
  /// A dimension of the first input, counted from the front. A new dimension has `extra` more places to go.
  int64_t wrap(int64_t axis, int64_t extra = 0) const;
  int64_t axis() const { return wrap(integer("axis")); }

  // Attributes. One that is absent is an empty list, 0 or "".
  const Attribute& attribute(std::string_view name) const;
  bool has(std::string_view name) const { return !attribute(name).name.empty(); }
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const;
  std::string_view string(std::string_view name) const;
  Ints integers(std::string_view name) const { return attribute(name).integers; }
  /// A list that later opsets moved from an attribute to an input.
  Dims integers(std::string_view name, int64_t input) const;

 private:
  const Node& node_;
  const Data& data_;
  Tensors inputs_;
};

inline bool is_present(const Datum& datum) {
  const Tensor* tensor = std::get_if<Tensor>(&datum);
  return tensor == nullptr || tensor->defined();
}

// A tensor's elements. An undefined tensor has none.
Dims read_integers(const Tensor& tensor);
std::vector<double> read_reals(const Tensor& tensor);
/// Raises unless there is exactly one element.
Scalar read_scalar(const Tensor& tensor);
inline int64_t read_integer(const Tensor& tensor) { return read_scalar(tensor).to<int64_t>(); }

// These launch no kernel on the CPU.
Tensor integer_tensor(Ints values, Device device = {});
Tensor real_tensor(const std::vector<double>& values, DType dtype, Device device = {});

/// A view of every `step`th element from `start` up to `stop`.
Tensor slice(const Tensor& input, int64_t dim, int64_t start, int64_t stop, int64_t step = 1);
/// A vector as a tensor of this rank whose other dimensions have one element.
Tensor along(const Tensor& vector, int64_t dim, int64_t rank);

}  // namespace rushlight::onnx
