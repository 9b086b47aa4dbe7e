// How each operator record becomes ONNX nodes. A composite that has no rule is traced as its parts.
#pragma once

#include "dispatch/op.h"
#include "onnx/export/builder.h"

namespace rushlight::onnx::exporting {

/// One step, as a rule sees it. Arguments go by the names of their parameters.
class Call {
 public:
  struct Operand {
    Value example;  ///< with stand-ins for tensors, and for numbers that vary
    Wires wires;    ///< of tensors; or, if it `varies`, of each number
    bool varies = false;
  };

  Call(Builder& builder, const Op& op, List<Operand> operands, TensorList results)
      : builder_(builder), op_(op), operands_(operands), results_(results) {}

  Builder& builder() const { return builder_; }
  const Op& op() const { return op_; }
  /// Stand-ins for the results. What a rule returns is cast to their dtypes.
  TensorList results() const { return results_; }
  DType dtype() const { return results_[0].dtype(); }

  /// The first argument, which is a tensor.
  Wire input() const { return operands_[0].wires[0]; }
  /// A tensor or a number, or no wire for None.
  Wire operator[](std::string_view name) const;
  Wire operand(std::string_view name, DType dtype) const;
  /// The entries of a list of tensors or of integers.
  Wires list(std::string_view name) const;
  /// An argument that ONNX needs as a constant.
  template <class T>
  T fixed(std::string_view name) const {
    return fixed_value(name).as<T>();
  }
  /// A dimension of the first argument, counted from the front.
  int64_t dim(std::string_view name = "dim") const { return wrap_dim(fixed<int64_t>(name), input().dim()); }
  /// As `dim`, for a list.
  Dims dims(std::string_view name) const;
  bool has(std::string_view name) const { return op_.schema().find(name) >= 0 && !find(name).example.is_none(); }
  bool varies(std::string_view name) const { return find(name).varies; }

  /// The tensor and `Operand` arguments of a pointwise operator, in the dtype that it computes in.
  Wires promoted() const;
  DType promoted_dtype() const;

 private:
  const Operand& find(std::string_view name) const;
  const Value& fixed_value(std::string_view name) const;

  Builder& builder_;
  const Op& op_;
  List<Operand> operands_;
  TensorList results_;
};

/// Gives the wires of the results. It may leave out the last ones, which are then unsupported if they are used.
class Lowering {
 public:
  template <class F>
  Lowering(F function) {
    if constexpr (std::is_same_v<decltype(function(std::declval<const Call&>())), Wire>)
      single_ = function;
    else
      several_ = function;
  }
  Wires operator()(const Call& call) const { return single_ != nullptr ? Wires{single_(call)} : several_(call); }

 private:
  Wire (*single_)(const Call&) = nullptr;
  Wires (*several_)(const Call&) = nullptr;
};

struct LoweringRule {
  /// Of records, separated by commas.
  const char* names;
  Lowering lower;
  /// A rule serves the records that have kernels, or that are views. With this it also serves composites, for the calls
  /// that it accepts.
  bool (*accepts)(Args) = nullptr;
};

inline bool always(Args /*args*/) { return true; }

/// Defining one registers its rules.
struct Rules {
  Rules(std::initializer_list<LoweringRule> rules);
};

/// Null if there is none.
const LoweringRule* find_rule(const Op& op, Args args);

}  // namespace rushlight::onnx::exporting
