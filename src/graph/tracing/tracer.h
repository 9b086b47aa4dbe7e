// The interceptor behind a `Recorder`.
#pragma once

#include "dispatch/modes.h"
#include "graph/tracing/origins.h"
#include "graph/tracing/recording.h"

namespace rushlight::graph {

/// Sets a variable until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = std::move(previous_); }

 private:
  T& variable_;
  T previous_;
};

inline void for_each_tensor(Args args, FunctionRef<void(const Tensor&)> visit) {
  for (const Value& value : args) {
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.defined()) visit(tensor);
    }
  }
}

class Tracer final : public Interceptor, Origins::Listener {
 public:
  Tracer(const TraceOptions& options, Recorder::Work work, Ints counts, std::vector<Ref<Storage>>& leftovers)
      : options_(options), work_(work), counts_(counts), leftovers_(leftovers) {}

  Recording run(Program program, const std::vector<NamedTensor>& inputs);

 private:
  using Proceed = FunctionRef<Tensors(Args)>;

  /// Who is running, and so who would be using a tensor's memory.
  enum class Actor : uint8_t { Program, Composite, Kernel, Tracer };

  struct Binding {
    Tensor tensor;
    Id variable;
    const Storage* storage;
  };
  /// How much has been recorded.
  struct Mark {
    size_t steps;
    size_t variables;
    size_t prologue;
    int64_t counts;
  };
  struct Weight {
    std::string name;
    Tensor data;
  };
  struct ReadWeight {
    const Storage* storage;
    Ref<Storage> holder;
    std::vector<Id> variables;
    Site site;
  };

  Graph& graph() { return result_.graph; }
  Site here() const { return options_.locate ? options_.locate() : Site(); }

  /// Only the first is kept. It is raised at the next call, because what notices it may be unable to throw.
  void note_fault(std::string_view problem);
  void raise_fault() const;
  [[noreturn]] void refuse(std::string_view problem);
  /// Leaves the weights as they were.
  void finish();

  // Following calls, in calls.cpp.
  void on_use(Memory& memory) override;
  Tensors intercept(const Op& op, Args args, CallForm form, Proceed proceed) override;
  bool takes_apart(const Op& op, Args args, CallForm form) const;
  /// Makes a call at any depth, and follows where values come from.
  Tensors execute(const Op& op, Args args, CallForm form, Proceed proceed, bool is_composite = false);
  Tensors execute_counted(const Op& op, Args args, Proceed proceed);
  Tensors execute_on_shapes(Args args, CallForm form, Proceed proceed);
  uint8_t note_draws(const Op& op, Args args);
  /// The program would see the shapes of the results, and might use them as plain numbers.
  void check_shapes_ignore_values(const Op& op, Args args, const std::vector<Argument>& arguments, TensorList results,
                                  Proceed proceed);

  // Giving tensors variables, in variables.cpp.
  void prepare_write(const Tensor& target);
  Id bind(const Tensor& tensor, Variable variable);
  /// `kAbsent` if the tensor is new, or was given other memory behind the operators' back.
  Id bound(const Tensor& tensor);
  Id emit(const Op& op, std::vector<Argument> arguments, const Tensor& result);
  /// `.data`, and the aliases that composites and the bindings make without a call.
  Id derive_alias(const Tensor& tensor, const Memory& memory);
  /// `is_outermost` if the tensor is the program's, and not one inside a composite.
  Id variable_for(const Tensor& tensor, bool is_outermost);
  void check_keeps_its_data(const Tensor& tensor, const Weight& weight);
  /// What a program computes without gradients must pass none on when the graph runs with them.
  Id operand_for(const Tensor& tensor, bool is_outermost);
  std::vector<Argument> arguments_for(const Op& op, Args args, CallForm form, bool is_outermost);
  /// Whether the parts of a composite have made its results.
  bool adopts(TensorList results);
  /// Drops the parts of a composite that becomes one step after all, and gives its arguments their old variables.
  void forget_since(const Mark& mark, Args args, const std::vector<Argument>& arguments);
  void guard(Id variable, const Tensor& tensor);
  /// No call has come since the program read them, so they still have those values.
  void guard_read_weights();
  void add_step(const Op& op, Args args, CallForm form, std::vector<Argument> arguments, TensorList results);
  Id output_for(const Tensor& output);
  void sweep();

  const TraceOptions& options_;
  Recorder::Work work_;
  Ints counts_;
  std::vector<Ref<Storage>>& leftovers_;
  Recording result_;
  std::vector<Step> prologue_;
  std::optional<TraceError> fault_;

  Origins origins_{*this};
  std::unordered_map<const TensorImpl*, Weight> weights_;
  std::unordered_map<const TensorImpl*, Binding> bindings_;
  std::vector<const TensorImpl*> temporaries_;
  std::vector<std::pair<Tensor, Tensor>> overwritten_;
  std::vector<ReadWeight> read_weights_;

  // Of the call in progress.
  Actor actor_ = Actor::Program;
  Site site_;
  bool records_ = true;     // whether the calls that it makes are steps
  uint8_t reads_ = 0;       // the origins of the values on which more than elements may depend
  bool is_opaque_ = false;  // whether its parts use tensors that no step made
  bool draws_ = false;
  bool writes_ = false;  // to a tensor that was there before
  bool follows_out_ = false;
};

}  // namespace rushlight::graph
