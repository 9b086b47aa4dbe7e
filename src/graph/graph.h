// The one representation of a computation, which compilation, ONNX, quantization and deployment share.
//
// A graph is used at two heights. *As called*, its steps are a program's calls, and `interpret` makes them again.
// *Lowered*, its steps are the kernel launches that those calls came to; `passes.h` says what holds then.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "dispatch/op.h"

namespace rushlight::graph {

/// The number of a variable in its graph.
using Id = int32_t;
using Ids = SmallVector<Id, 3>;
/// Stands for None among variables.
inline constexpr Id kAbsent = -1;

/// What a variable holds while a graph runs: a tensor, which is undefined for None, or a sequence of them.
using Datum = std::variant<Tensor, std::vector<Tensor>>;

/// Numbers that are equal only for equal things.
using Key = std::vector<int64_t>;

/// A dimension of a variable in a traced graph.
struct Axis {
  bool varies = false;
  /// That of the inputs' dynamic axis whose size it has, if there is one.
  std::string name{};
  /// For an input, the sizes for which the graph stands.
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

struct Variable {
  /// Describes `tensor`, and keeps none of its data.
  static Variable like(const Tensor& tensor);

  /// The memory from its first element to its last.
  int64_t bytes() const { return extent(model.sizes(), model.strides()) * model.itemsize(); }

  /// The shape, strides, dtype and device that were seen, with no data. Undefined if they are not known.
  Tensor model{};
  /// The hidden layout of the storage.
  std::optional<Layout> layout{};
  /// Defined for a value that belongs to the graph, which no step makes.
  Tensor constant{};
  std::string name{};
  /// In a lowered or traced graph, the first variable that has this storage. `kAbsent` for that one itself.
  Id alias_of = kAbsent;
  /// In a lowered or traced graph, an input that is a weight which seldom changes.
  bool is_steady = false;
  /// One for each dimension, or none if the shape is always the model's.
  std::vector<Axis> axes{};
};

/// One argument of a step. Unlike a `Value`, it owns what it holds.
class Argument {
 public:
  enum class Form : uint8_t {
    Literal,
    Tensor,      ///< one variable
    TensorList,  ///< a variable or `kAbsent` for each entry
    Number,      ///< the only element of a variable, read when the step runs
    Integers,    ///< all elements of some variables, read when the step runs
  };

  Argument() = default;
  /// `literal` holds no tensor or generator.
  Argument(const Value& literal);
  Argument(Form form, Ids variables) : form_(form), variables_(std::move(variables)) {}
  /// None for `kAbsent`.
  static Argument of(Id variable) { return variable == kAbsent ? Argument() : Argument(Form::Tensor, {variable}); }

  Form form() const { return form_; }
  bool is_literal() const { return form_ == Form::Literal; }
  bool is_none() const { return is_literal() && plain_.is_none(); }
  /// Borrows from this argument.
  Value literal() const;
  /// `kAbsent` unless this is one tensor.
  Id variable() const { return form_ == Form::Tensor ? variables_[0] : kAbsent; }
  const Ids& variables() const { return variables_; }
  Ids& variables() { return variables_; }

  /// Everything but which variables it names.
  void encode_form(Key& key) const;

 private:
  Form form_ = Form::Literal;
  Value plain_;  // of a list or a string, only the kind counts
  Ids variables_;
  std::variant<Dims, std::string> elements_;
};

struct Graph;

/// What a step does if no record can say it: an ONNX node, control flow, a part that another engine runs. It is shared
/// between copies of a graph, and may run on several threads at once.
class Routine {
 public:
  Routine() = default;
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  virtual ~Routine() = default;

  virtual std::string name() const = 0;
  /// Its settings, for a reader.
  virtual std::string details() const { return {}; }
  /// The graphs that it runs, for a reader.
  virtual std::vector<const Graph*> bodies() const { return {}; }
  /// `inputs` has an entry for each argument of the step, each of which is one variable or None.
  virtual std::vector<Datum> run(const std::vector<Datum>& inputs) const = 0;
};

struct Step {
  /// A call of `op`, which supplies the defaults of the arguments that are left out.
  static Step call(const Op& op, std::vector<Argument> arguments, Ids results = {});

  std::string name() const;
  /// Calls `visit` with each variable that an argument names.
  template <class Visit>
  void for_each_read(const Visit& visit) const {
    for (const Argument& argument : arguments) {
      for (const Id variable : argument.variables()) {
        if (variable != kAbsent) visit(variable);
      }
    }
  }
  /// The variables whose elements it changes: the first argument if it is in place, and those that the record marks.
  Ids written() const;
  /// Whether it draws from a generator.
  bool is_random() const;

  const Op* op = nullptr;  ///< null if there is a routine
  std::shared_ptr<const Routine> routine{};
  std::vector<Argument> arguments{};  ///< of a record, one for each parameter
  Ids results{};                      ///< `kAbsent` for one that is undefined or unwanted
  bool is_in_place = false;           ///< it writes to its first argument, which is also its result if it names one
  std::string scope{};                ///< the module or node that it came from
  std::string place{};                ///< the line of the program that it came from
  // What a trace saw a composite do that its record does not show, as dropout and batch normalisation do in training.
  bool draws_inside = false;
  bool writes_inside = false;
};

/// Each variable is an input, a constant or the result of one step, and the steps run in order.
struct Graph {
  Id add(Variable variable) {
    variables.push_back(std::move(variable));
    return static_cast<Id>(variables.size() - 1);
  }
  /// In a lowered or traced graph, the first variable that has the same storage.
  Id root(Id id) const { return variables[id].alias_of == kAbsent ? id : variables[id].alias_of; }

  std::vector<Variable> variables;
  std::vector<Step> steps;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
};

/// For each step, the variables that nothing needs after it. Outputs are never among them.
std::vector<Ids> last_uses(const Graph& graph);

/// Appends the description of a variable, apart from its name.
void encode(const Variable& variable, Key& key);
/// Appends the record that a step calls, and its arguments.
void encode_call(const Step& step, Key& key);
/// Of a lowered graph.
Key key_of(const Graph& graph);

}  // namespace rushlight::graph
