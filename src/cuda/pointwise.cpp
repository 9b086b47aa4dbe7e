// A pointwise operator runs as a program of one step.
#include "dispatch/pointwise.h"

#include "cuda/backend.h"
#include "cuda/formulas.h"
#include "cuda/jit/faults.h"
#include "cuda/loop.h"

namespace rushlight::cuda {
namespace {

namespace fusion = ops::fusion;

/// How an argument reaches the formula.
enum class Route : uint8_t {
  Number,
  HostElement,  ///< of a 0-d tensor on the CPU: a parameter of the kernel too, but no number to the formula
  Direct,
  Rounded,  ///< to the operands' dtype first, as an integer that meets a 16-bit float is
};

/// Arithmetic on 16-bit floats sees a single value at full precision. Elsewhere it first takes the operands' dtype.
bool keeps_precision(const Op& op, DType dtype) { return is_floating(dtype) && !op.has(BoolResult); }

Route route_of(const Op& op, DType dtype, const Value& argument) {
  if (!argument.is_tensor()) return Route::Number;
  const Tensor& tensor = argument.tensor();
  if (tensor.device().type == DeviceType::CPU) return Route::HostElement;
  const bool is_exact = tensor.dtype() == dtype || tensor.dtype() == DType::Bool || dtype == compute_dtype(dtype);
  const bool is_single = tensor.numel() == 1;
  return is_exact || (is_single ? keeps_precision(op, dtype) : !is_floating(dtype)) ? Route::Direct : Route::Rounded;
}

Input single_value(const Op& op, DType dtype, const Value& argument) {
  const Scalar number = argument.is_tensor() ? argument.tensor().item() : argument.scalar();
  if (keeps_precision(op, dtype)) return Input::number(number, compute_dtype(dtype));
  Bits128 element{};
  number.store(&element, dtype);
  return Input::number(Scalar::load(&element, dtype), compute_dtype(dtype));
}

fusion::Program program_of(const Op& op, DType dtype, List<Route> routes) {
  fusion::Program program;
  fusion::Instruction step{&op, dtype, std::vector<fusion::Operand>(routes.size())};
  for (int64_t i = 0; i < routes.size(); ++i) {
    if (routes[i] == Route::Number) continue;
    step.operands[i].value = program.value_count();
    program.inputs.push_back(dtype);
  }
  for (int64_t i = 0; i < routes.size(); ++i) {
    if (routes[i] != Route::Rounded) continue;
    program.instructions.push_back({nullptr, dtype, {step.operands[i]}});
    step.operands[i].value = program.value_count() - 1;
  }
  program.instructions.push_back(step);
  program.outputs.push_back({program.value_count() - 1, step.result_dtype()});
  return program;
}

Tensors run(const Launch& launch, Args args) {
  const Op& op = launch.op;
  const Tensor& out = launch.results[0];
  const DType dtype = operand_dtype(op, args);
  if (is_complex(dtype) || is_complex(out.dtype())) return through_cpu(launch, args);
  const char* name = remembered_text(
      Key("operator", op.id()), [&] { return text("compute_", op.name().substr(op.name().starts_with('_') ? 1 : 0)); });
  Key key(name, dtype);
  SmallVector<Route, 8> routes;
  SmallVector<Opened, 4> tensors;
  tensors.reserve(args.size());
  Inputs inputs;
  for (const Value& argument : args) {
    routes.push_back(route_of(op, dtype, argument));
    key.add(routes.back());
    if (routes.back() == Route::HostElement) {
      inputs.push_back(single_value(op, dtype, argument));
    } else if (routes.back() != Route::Number) {
      tensors.push_back(Opened::read(argument.tensor()));
      inputs.push_back(tensors.back());
    }
  }
  for (const Value& argument : args) {
    if (!argument.is_tensor()) inputs.push_back(single_value(op, dtype, argument));
  }
  inputs.push_back(faults_of(op));
  const char* source = remembered_text(key, [&] { return write_function(name, program_of(op, dtype, routes)); });
  for_each_element({name, source}, out.sizes(), {Opened::write(out)}, inputs);
  return {};
}

const KernelFamily family([] {
  for (const Op* op : formula_operators()) implement(*op, run);
});

}  // namespace
}  // namespace rushlight::cuda
