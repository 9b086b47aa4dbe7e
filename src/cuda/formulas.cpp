#include "cuda/formulas.h"

#include <limits>

#include "cuda/jit/kernel.h"
#include "cuda/symbol.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/pointwise_losses.h"
#include "ops/rounding.h"
#include "ops/transcendental.h"

namespace rushlight::cuda {
namespace symbolic {
namespace {

using Writer = Variable (*)(List<Variable> operands);

struct Writers {
  Writer float32 = nullptr;
  Writer float64 = nullptr;
  Writer int64 = nullptr;
};

std::vector<Writers> writers_by_op;

template <class Formula, class T>
Variable write(List<Variable> operands) {
  const auto apply = [&]<class... Parameters>(Symbol<T> (*formula)(Parameters...)) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return formula(Symbol<T>(operands[Index])...);
    }(std::index_sequence_for<Parameters...>());
  };
  return apply(Formula::template apply<Symbol<T>>);
}

// The lists of formulas are written in these terms. Widths and costs mean nothing here: a GPU's compiler narrows
// integers by itself, and its work is never too little to share.
enum class Domain : uint8_t { All, Floating, Integer };
enum class Widths : uint8_t { None, Int32, Halves, Integers, Numbers, Every };
constexpr int64_t kVectorFunctionCost = 1;

template <class Formula, Domain Types = Domain::All, Widths = Widths::None>
void implement_formula(const Op& op, int64_t /*cost*/ = 1) {
  Writers& writers = writers_by_op[op.id()];
  if constexpr (Types != Domain::Integer) writers = {write<Formula, float>, write<Formula, double>};
  if constexpr (Types != Domain::Floating) writers.int64 = write<Formula, int64_t>;
}

#include "ops/formulas/activation.h"
#include "ops/formulas/arithmetic.h"
#include "ops/formulas/exponential.h"
#include "ops/formulas/logic.h"
#include "ops/formulas/pointwise_losses.h"
#include "ops/formulas/rounding.h"
#include "ops/formulas/transcendental.h"

Writer writer_for(const Op& op, DType dtype) {
  [[maybe_unused]] static const bool is_listed = [] {
    writers_by_op.resize(all_ops().size());
    implement_activation_formulas();
    implement_arithmetic_formulas();
    implement_exponential_formulas();
    implement_logic_formulas();
    implement_pointwise_losses_formulas();
    implement_rounding_formulas();
    implement_transcendental_formulas();
    return true;
  }();
  if (op.id() >= writers_by_op.size() || is_complex(dtype)) return nullptr;
  const Writers& writers = writers_by_op[op.id()];
  return dtype == DType::Float64 ? writers.float64 : is_floating(dtype) ? writers.float32 : writers.int64;
}

}  // namespace
}  // namespace symbolic

bool has_formula(const Op& op, DType dtype) { return symbolic::writer_for(op, dtype) != nullptr; }

std::vector<const Op*> formula_operators() {
  std::vector<const Op*> found;
  for (const Op* op : all_ops()) {
    if (has_formula(*op, DType::Float32) || has_formula(*op, DType::Int64)) found.push_back(op);
  }
  return found;
}

std::string write_function(std::string_view name, const ops::fusion::Program& program) {
  using symbolic::Listing;
  const Listing listing;
  const auto converted = [](int variable, DType dtype) {
    return Listing::define(text("cast<", type_name(dtype), ">($0)"), {variable});
  };
  std::string parameters;
  auto next_parameter = [&, count = 0]() mutable {
    parameters += text("auto x", count, ", ");
    return Listing::define(text("x", count++));
  };
  for (size_t i = 0; i < program.outputs.size(); ++i) parameters += text("auto& y", i, ", ");
  std::vector<int> values;
  for (size_t i = 0; i < program.inputs.size(); ++i) values.push_back(next_parameter());
  for (const ops::fusion::Instruction& instruction : program.instructions) {
    SmallVector<symbolic::Variable, 6> operands;
    for (const ops::fusion::Operand& operand : instruction.operands) {
      const int given = operand.is_number() ? next_parameter() : values[operand.value];
      operands.push_back({converted(given, number_dtype(instruction)), operand.is_number()});
    }
    int result = operands[0].number;
    if (instruction.op != nullptr) {
      const symbolic::Writer writer = symbolic::writer_for(*instruction.op, instruction.dtype);
      if (writer == nullptr) fail_not_implemented(instruction.dtype);
      result = converted(writer(operands).number, instruction.result_dtype());
    }
    values.push_back(result);
  }
  std::string assignments;
  for (size_t i = 0; i < program.outputs.size(); ++i)
    assignments += text("  assign(y", i, ", t", values[program.outputs[i].value], ");\n");
  return text("#include \"cuda/device/arithmetic.cuh\"\nnamespace rushlight::cuda {\nvoid ", name, "(", parameters,
              "Faults faults) {\n", listing.statements(), assignments, "}\n}");
}

}  // namespace rushlight::cuda
