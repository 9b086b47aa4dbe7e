#pragma once

#include "dispatch/rule.h"
#include "dispatch/schema.h"

namespace rushlight {

enum Trait : uint32_t {
  // How results come about. Without one of these, the shape rule allocates them and a kernel fills them.
  Pointwise = 1U
      << 0U,        ///< `Tensor` and `Operand` arguments broadcast and promote; other numbers only join the formula
  View = 1U << 1U,  ///< the shape rule returns aliases of the first argument, and there is no kernel
  /// The kernel changes a copy of the first argument, or in place the argument itself. A shape rule may allocate the
  /// copy.
  Updates = 1U << 2U,
  Overwrites = 1U << 3U,  ///< as `Updates`, but the kernel never reads the old values

  // The dtypes of pointwise operators.
  FloatResult = 1U << 4U,  ///< integers and bools compute in the default dtype
  BoolResult = 1U << 5U,
  KeepsDtype = 1U << 6U,  ///< the first argument alone decides
  FloatOnly = 1U << 7U,
  IntegerOnly = 1U << 8U,  ///< integers and bools
  NoBool = 1U << 9U,
  IgnoresSign = 1U << 10U,  ///< the formula is right for uint64 when it computes in int64

  NoGradient = 1U << 11U,
  FirstResultOnly = 1U << 12U,  ///< the other results have no gradient
  Idempotent = 1U << 13U,       ///< may write in place to a tensor whose elements share memory
  CrossesDevices = 1U << 14U,

  // What Python gets. By default: a function, and a method if the first parameter takes a tensor.
  InPlace = 1U << 15U,      ///< also the method `name_`
  InPlaceOnly = 1U << 16U,  ///< only the method `name_`
  FunctionOnly = 1U << 17U,
  MethodOnly = 1U << 18U,
  Internal = 1U << 19U,     ///< only reachable from the package's own Python code
  Factory = 1U << 20U,      ///< also accepts `requires_grad`, `layout` and `pin_memory`
  ExactOut = 1U << 21U,     ///< `out` must have the result's very dtype
  DistinctOut = 1U << 22U,  ///< `out` may not overlap an argument

  // Complex arguments. Without one of these, they go to `on_complex` or the composite, or else are refused.
  Complex = 1U << 23U,      ///< the kernel and the gradient are right for them
  Holomorphic = 1U << 24U,  ///< as `Complex`, but the engine conjugates what the gradient rule takes and gives
  Partwise = 1U << 25U,     ///< the operator is linear, and runs on the real and the imaginary parts in turn
  RealResult = 1U << 26U,   ///< of a pointwise operator: the result has the dtype of the parts

  // What autocast converts the floating-point arguments to.
  CastsLow = 1U << 27U,
  CastsFloat32 = 1U << 28U,
  CastsWidest = 1U << 29U,
  CastsFloat32OnGpu = 1U << 30U,

  ChecksValues = 1U << 31U,  ///< the kernel raises for some values, other than indices that are out of range
};

/// What a gradient rule is given. A rule that only needs `grad()` can take a `const Tensor&` instead.
///
/// Gradients are numbered by the operator's tensor arguments: each `Tensor` or `Operand` parameter has one number,
/// even if it got None or a number, and a list has one for each entry. The rule returns them in that order, leaving
/// undefined any that it does not have. They may be broadcast or of a wider dtype; the engine brings them back.
class Backward {
 public:
  Backward(TensorList grads, TensorList results, List<bool> needed)
      : grads_(grads), results_(results), needed_(needed) {}

  const Tensor& grad(int64_t result = 0) const { return grads_[result]; }
  TensorList grads() const { return grads_; }
  /// Only for results that the record saves.
  const Tensor& result(int64_t index = 0) const { return results_[index]; }
  bool needs(int64_t gradient) const { return needed_[gradient]; }

  operator const Tensor&() const { return grad(); }

 private:
  TensorList grads_;
  TensorList results_;
  List<bool> needed_;
};

/// Everything that is known about an operator, apart from its kernels. docs/architecture.md walks through it.
struct Definition {
  const char* signature = nullptr;
  const char* doc = "";
  /// Other Python names, separated by commas.
  const char* aliases = "";
  uint32_t traits = 0;
  /// Raises for bad arguments. Runs first, and suits operators whose traits already imply the result's shape.
  Rule<> check{};
  /// Checks the arguments and returns the uninitialised results, without reading any data. If the shape depends on
  /// data, there is no such rule and the kernel returns the results.
  Rule<> shape{};
  /// What the gradient reads: parameter and result names, as in "other for input, input for other, result". `a for b`
  /// saves `a` only if `b` needs a gradient. Tensors that are not saved reach the gradient as stand-ins without data.
  const char* saves = "";
  Rule<Backward> gradient{};
  /// The operator in terms of others. It runs if the device has no kernel, or if a gradient is needed and there is no
  /// rule for it.
  Rule<> composite{};
  /// The operator in terms of others when an argument is complex, if that differs from `composite`.
  Rule<> on_complex{};
  /// For the profiler: the floating-point operations of the plain method, where that is not about one for each element.
  double (*flops)(Args args, TensorList results) = nullptr;
};

/// An operator. Defining one registers it; records that share a name are overloads, tried in order of definition.
/// Calling it takes positional arguments, and supplies the defaults of the rest.
class Op : public Definition {
 public:
  explicit Op(const Definition& definition);
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;

  template <class... Arguments>
  Tensor operator()(const Arguments&... arguments) const {
    return first_result({Value(arguments)...});
  }
  /// For operators with several results, or none.
  template <class... Arguments>
  Tensors results(const Arguments&... arguments) const {
    return all_results({Value(arguments)...});
  }
  /// Writes the result to the first argument.
  template <class... Arguments>
  void in_place(const Arguments&... arguments) const {
    run_in_place({Value(arguments)...});
  }

  bool has(uint32_t any_of) const { return (traits & any_of) != 0; }
  const Schema& schema() const { return schema_; }
  std::string_view name() const { return schema_.name; }
  size_t id() const { return id_; }

  /// Bit `i` is set if the gradient of parameter `i` reads this parameter or result.
  uint32_t parameter_saved_for(size_t parameter) const { return saved_for_[parameter]; }
  uint32_t result_saved_for(size_t result) const {
    const size_t index = schema_.parameters.size() + result;
    return index < saved_for_.size() ? saved_for_[index] : 0;
  }

 private:
  Values with_defaults(std::initializer_list<Value> given) const;
  Tensor first_result(std::initializer_list<Value> given) const;
  Tensors all_results(std::initializer_list<Value> given) const;
  void run_in_place(std::initializer_list<Value> given) const;

  Schema schema_;
  std::vector<uint32_t> saved_for_;
  size_t id_;
};

const std::vector<const Op*>& all_ops();
/// The first record with this name. Raises if there is none.
const Op& find_op(std::string_view name);

/// What a kernel is given before the arguments. A kernel with one result can take a `const Tensor&` instead.
struct Launch {
  const Op& op;
  TensorList results;

  operator const Tensor&() const { return results[0]; }
};

/// A kernel runs on checked arguments, perhaps without the host's lock, so it calls no operators. It is skipped when
/// all of its results are empty.
using Kernel = Rule<Launch>;

void register_kernel(const Op& op, DeviceType device, Kernel kernel);
const Kernel& kernel_of(const Op& op, DeviceType device);

}  // namespace rushlight
