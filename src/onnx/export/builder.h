// Builds a list of ONNX nodes, and hides what differs between opsets.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "dispatch/value.h"
#include "ops/dim_range.h"

namespace rushlight::onnx::exporting {

using ops::dims_between;

inline constexpr int64_t kOldestOpset = 11;
inline constexpr int64_t kNewestOpset = 23;
/// In place of a size that follows the dynamic axes.
inline constexpr int64_t kVaries = -1;

struct Node {
  using Attribute =
      std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<std::string>, DType, Tensor>;

  std::string type;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::pair<std::string, Attribute>> attributes;
};

class Builder;

/// A value of the ONNX graph. The default one stands for an input that is left out.
class Wire {
 public:
  struct Facts {
    Builder* builder;
    std::string name;
    DType dtype;
    std::optional<Dims> sizes{};  ///< known for the arguments of a step, and for constants
    Tensor value{};               ///< if it is the same on every run
    bool is_from_weights = false;
  };

  Wire() = default;
  explicit Wire(const Facts& facts) : facts_(&facts) {}

  explicit operator bool() const { return facts_ != nullptr; }
  const Facts& facts() const { return *facts_; }
  Builder& builder() const { return *facts_->builder; }
  DType dtype() const { return facts_->dtype; }
  Ints sizes() const;
  int64_t dim() const { return sizes().size(); }
  int64_t size(int64_t dim) const { return sizes()[wrap_dim(dim, sizes().size())]; }
  /// The value of an integer that is the same on every run.
  std::optional<int64_t> integer() const;
  /// A number in this wire's dtype.
  Wire like(Scalar number) const;

 private:
  const Facts* facts_ = nullptr;
};

using Wires = SmallVector<Wire, 6>;
using WireList = List<Wire>;

struct Setting {
  const char* name;
  Value value;
};
using Settings = List<Setting>;

/// Thrown by a rule for arguments that ONNX cannot express. The reason continues "the operator, ...".
struct Unsupported : Error {
  explicit Unsupported(std::string reason) : Error(ErrorKind::NotImplemented, std::move(reason)) {}
};

void require(bool holds, const char* reason);

class Builder {
 public:
  Builder(int64_t opset, bool folds_constants) : opset_(opset), folds_constants_(folds_constants) {}

  int64_t opset() const { return opset_; }
  bool folds_constants() const { return folds_constants_; }
  void require_opset(int64_t least) const;

  Wire add(Wire::Facts facts);
  /// An initializer. It gets a name if it is given none. One name stands for one value.
  Wire constant(const Tensor& value, std::string name = {}, bool is_from_weights = false);
  Wire number(Scalar value, DType dtype = DType::Int64);
  Wire integers(Ints values);
  /// A vector of 0-d integers.
  Wire vector(WireList entries);
  /// Whether a rule may store a rearranged copy of the weight. Tools that quantize only see weights that are stored.
  bool may_rearrange(Wire weight) const { return folds_constants_ && weight.facts().value.defined(); }
  Wires emit(const char* type, WireList inputs, Settings settings, List<DType> results);

  /// Where the nodes that follow come from, for their names.
  std::string scope;
  std::vector<Node> nodes;
  std::map<std::string, Tensor> initializers;

 private:
  int64_t opset_;
  bool folds_constants_;
  std::deque<Wire::Facts> wires_;
  // By what they are made of, so that each is made once.
  std::map<std::string, Wire> literals_;
  std::map<std::string, Wires> computed_;
};

/// A node with one result, which has the dtype of the first input unless another is given.
Wire node(const char* type, WireList inputs, Settings settings = {});
Wire node(DType result, const char* type, WireList inputs, Settings settings = {});

Wire cast(Wire x, DType dtype);
/// In a dtype for which runtimes have arithmetic: int32 for bools and narrow integers, and float32 for bfloat16.
DType working_dtype(DType dtype);
inline Wire working(Wire x) { return cast(x, working_dtype(x.dtype())); }
/// As `working`, and in float32 for float16.
inline Wire widened(Wire x) { return is_floating(x.dtype()) ? cast(x, compute_dtype(x.dtype())) : working(x); }
Wire with_sizes(Wire x, Ints sizes);

Wire operator+(Wire a, Wire b);
Wire operator-(Wire a, Wire b);
Wire operator*(Wire a, Wire b);
/// Rounds integers towards zero.
Wire operator/(Wire a, Wire b);
inline Wire operator+(Wire a, Scalar b) { return a + a.like(b); }
inline Wire operator-(Wire a, Scalar b) { return a - a.like(b); }
inline Wire operator*(Wire a, Scalar b) { return a * a.like(b); }
inline Wire operator/(Wire a, Scalar b) { return a / a.like(b); }
Wire less(Wire a, Wire b);
Wire at_most(Wire a, Wire b);
Wire equal(Wire a, Wire b);
Wire choose(Wire condition, Wire a, Wire b);
Wire minimum(Wire a, Wire b);
Wire maximum(Wire a, Wire b);

/// As a 0-d integer.
Wire size_of(Wire x, int64_t dim);
Wires sizes_of(Wire x);
Wire shape_of(Wire x);
/// From 0 up to a 0-d integer.
Wire range(Wire count);
/// A 0-d value, repeated.
Wire filled(Wire shape, Wire value);

Wire reshape(Wire x, Wire shape);
Wire reshape(Wire x, WireList sizes);
Wire flattened(Wire x);
Wire permute(Wire x, Ints order);
Wire swap_dims(Wire x, int64_t rank, int64_t first, int64_t second);
Wire squeeze(Wire x, Ints dims);
Wire unsqueeze(Wire x, Ints dims);
Wire concat(WireList parts, int64_t dim);
Wire gather(Wire x, int64_t dim, Wire indices);
/// `steps` may be empty.
Wire slice(Wire x, Ints dims, WireList starts, WireList stops, WireList steps = {});
/// One of the Reduce operators. No dimensions reduce nothing.
Wire reduce(const char* type, Wire x, Ints dims, bool keepdim);
Wire softmax(const char* type, Wire x, int64_t rank, int64_t dim);
/// Bools in the shape of `x`, which are true with the probability `p`.
Wire coin_flips(Wire x, Wire p);

}  // namespace rushlight::onnx::exporting
