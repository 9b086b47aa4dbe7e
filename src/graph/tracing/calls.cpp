// Which calls become steps, and where the values that they compute come from.
#include <algorithm>

#include "graph/tracing/hollow.h"
#include "graph/tracing/tracer.h"
#include "ops/indexing.h"
#include "ops/reshape.h"

namespace rushlight::graph {
namespace {

constexpr uint8_t kUnforeseeable = FromInputs | FromChance;

bool is_written(const Op& op, CallForm form, int64_t parameter) {
  return op.schema().parameters[parameter].is_written || (parameter == 0 && form == CallForm::InPlace && !op.has(View));
}

/// Where a kernel would run, and leave its results.
Device device_of(Args args) {
  Device device;
  for_each_tensor(args, [&](const Tensor& tensor) { device = device == Device() ? tensor.device() : device; });
  for (const Value& value : args) {
    if (value.kind() == Value::Kind::Device) device = value.as<Device>();
  }
  return device;
}

bool launches_kernel(const Op& op, Args args) {
  bool is_too_complex = false;
  for_each_tensor(args, [&](const Tensor& tensor) { is_too_complex = is_too_complex || is_complex(tensor.dtype()); });
  if (op.has(View) || (is_too_complex && !op.has(Complex | Holomorphic))) return false;
  return !op.composite || kernel_of(op, device_of(args).type);
}

/// Whether the result has a row of positions for each element that the values pick.
bool counts_values(const Op& op) { return &op == &ops::nonzero || op.name() == "nms"; }

}  // namespace

void Tracer::on_use(Memory& memory) {
  if (actor_ == Actor::Composite) reads_ |= memory.origins;
  if (actor_ != Actor::Program) return;
  const Scoped acting(actor_, Actor::Tracer);
  if ((memory.origins & kUnforeseeable) != 0) {
    note_fault(text("reads the values of a tensor that depends on ",
                    (memory.origins & FromInputs) != 0 ? "the inputs" : "random numbers",
                    ", as item(), tolist(), numpy(), printing, a condition or a 0-d index do. A graph would keep "
                    "the example's values. Compute with tensors instead, for example with where or index_select."));
  } else if (std::ranges::count(read_weights_, memory.storage.get(), &ReadWeight::storage) == 0) {
    read_weights_.push_back({memory.storage.get(), memory.storage, memory.variables, here()});
  }
}

Tensors Tracer::intercept(const Op& op, Args args, CallForm form, Proceed proceed) {
  if (actor_ == Actor::Tracer) return proceed(args);
  const bool is_outermost = actor_ == Actor::Program;
  // The program may call a compiled function, which must then put nothing off.
  const Scoped<Backlog*> eager(modes.backlog, nullptr);
  if (!records_) return execute(op, args, form, proceed);
  raise_fault();
  const Scoped acting(actor_, Actor::Tracer);
  if (is_outermost) {
    guard_read_weights();
    sweep();
    site_ = here();
  }
  std::vector<Argument> arguments = arguments_for(op, args, form, is_outermost);
  const Mark before{graph().steps.size(), graph().variables.size(), prologue_.size(), result_.counts.size()};
  const bool is_taken_apart = takes_apart(op, args, form);
  const uint8_t earlier_reads = std::exchange(reads_, 0);
  const bool was_opaque = std::exchange(is_opaque_, false);
  const bool drew = std::exchange(draws_, false);
  const bool wrote = std::exchange(writes_, false);
  const bool is_counted = counts_values(op) && (origins_.in(args) & kUnforeseeable) != 0;
  Tensors results;
  try {
    const Scoped recording(records_, is_taken_apart);
    const GradMode gradients(modes.grad_enabled && is_taken_apart && !options_.is_frozen);
    const auto as_composite = [&](Args given) {
      if (op.check) op.check(given);
      return op.composite(given);
    };
    const bool is_forced = is_taken_apart && launches_kernel(op, args);
    results = is_counted ? execute_counted(op, args, proceed)
                         : execute(op, args, form, is_forced ? Proceed(as_composite) : proceed, is_forced);
  } catch (const Error&) {
    // An operator may check values that this run does not have.
    if (work_ == Recorder::Work::All || !is_outermost || (reads_ & FromInputs) == 0 || fault_) throw;
    results = execute_on_shapes(args, form, proceed);
    for (const Tensor& result : results) {
      if (result.defined()) origins_.add(result, FromInputs);
    }
  }
  const bool has_parts = is_taken_apart && reads_ == 0 && !is_opaque_ && adopts(results);
  if (!has_parts) {
    forget_since(before, args, arguments);
    if (reads_ != 0 && is_outermost) check_shapes_ignore_values(op, args, arguments, results, proceed);
    // A composite chooses between these by the strides, which must not pass for another path.
    add_step(&op == &ops::view && !is_outermost ? ops::reshape : op, args, form, std::move(arguments), results);
  }
  if (is_counted) {
    result_.counts.push_back(results[0].size(0));
    result_.counted_at.push_back(site_);
  }
  reads_ |= earlier_reads;
  is_opaque_ = was_opaque;
  draws_ = draws_ || drew;
  writes_ = writes_ || wrote;
  return results;
}

bool Tracer::takes_apart(const Op& op, Args args, CallForm form) const {
  if (!op.composite || op.has(View)) return false;
  if (op.name().ends_with('_') || op.name() == "masked_select" || &op == &ops::nonzero_tuple) return true;
  if (!options_.keeps || options_.keeps(op, args)) return false;
  // The parts of what has a kernel or a gradient of its own would not have that gradient.
  const bool is_primitive = op.gradient || launches_kernel(op, args);
  return !is_primitive || (options_.is_frozen && form == CallForm::Plain);
}

Tensors Tracer::execute(const Op& op, Args args, CallForm form, Proceed proceed, bool is_composite) {
  const bool is_kernel = !is_composite && launches_kernel(op, args);
  uint8_t origins = origins_.in(op.has(Overwrites) ? args.from(1) : args);
  if (is_kernel) origins |= note_draws(op, args);
  const bool is_shaped = op.shape || op.has(Pointwise | Updates | Overwrites) || !is_kernel;
  if (!is_shaped && op.schema().result_form != ResultForm::None) reads_ |= origins;
  for (int64_t i = 0; i < args.size(); ++i) {
    if (is_written(op, form, i)) for_each_tensor({args[i]}, [&](const Tensor& target) { prepare_write(target); });
  }
  const uint8_t earlier_reads = reads_;
  Tensors results;
  if (work_ == Recorder::Work::ShapesOnly && is_kernel && (origins_.in(args) & FromInputs) != 0) {
    origins |= FromInputs;
    results = execute_on_shapes(args, form, proceed);
  } else {
    // A view that converts a hidden layout moves values, and does not look at them.
    const Scoped acting(actor_, is_kernel || op.has(View) ? Actor::Kernel : Actor::Composite);
    results = proceed(args);
  }
  // The calls inside a composite have said where its results come from, unless it computed them on the host.
  if (!is_kernel && reads_ == earlier_reads) origins = 0;
  const Scoped acting(actor_, Actor::Tracer);
  for (const Tensor& result : results) {
    if (result.defined()) origins_.add(result, origins);
  }
  for (int64_t i = 0; i < args.size(); ++i) {
    if (is_written(op, form, i)) for_each_tensor({args[i]}, [&](const Tensor& x) { origins_.add(x, origins); });
  }
  return results;
}

Tensors Tracer::execute_counted(const Op& op, Args args, Proceed proceed) {
  const Tensor& input = args[0].tensor();
  Tensor result;
  if (work_ == Recorder::Work::All) {
    const Scoped acting(actor_, Actor::Kernel);
    result = proceed(args)[0];
  } else {
    if (op.check) op.check(args);
    Dims sizes{result_.counts.size() < counts_.size() ? counts_[result_.counts.size()] : 0};
    Dims strides{1};
    if (&op == &ops::nonzero) {
      sizes.push_back(input.dim());
      strides.push_back(std::max<int64_t>(sizes[0], 1));
    }
    result = hollow(sizes, strides, DType::Int64, input.device());
  }
  origins_.add(result, origins_.in(args) | (work_ == Recorder::Work::All ? 0 : FromInputs));
  return {result};
}

Tensors Tracer::execute_on_shapes(Args args, CallForm form, Proceed proceed) {
  const Scoped acting(actor_, Actor::Tracer);
  Tensors results = call_on_shapes(args, proceed);
  if (form == CallForm::InPlace) return {args[0].tensor()};
  for (Tensor& result : results) {
    if (result.defined()) result = hollow(result.sizes(), result.strides(), result.dtype(), device_of(args));
  }
  return results;
}

uint8_t Tracer::note_draws(const Op& op, Args args) {
  if (std::ranges::count(op.schema().parameters, ParameterType::Generator, &Parameter::type) == 0) return 0;
  if (std::ranges::count(args, Value::Kind::Generator, &Value::kind) > 0)
    refuse(text("gives ", op.name(), " a generator, but a graph can only draw from the default one"));
  result_.is_random = draws_ = true;
  return FromChance;
}

void Tracer::check_shapes_ignore_values(const Op& op, Args args, const std::vector<Argument>& arguments,
                                        TensorList results, Proceed proceed) {
  const auto same_shape = [](const Tensor& a, const Tensor& b) { return !a.defined() || a.sizes() == b.sizes(); };
  try {
    if (std::ranges::equal(call_on_shapes(args, proceed), results, same_shape)) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it needs the values
  }
  if ((reads_ & kUnforeseeable) != 0) {
    refuse(text("calls ", op.name(),
                ", whose result has a shape that depends on the values of a tensor. A graph can "
                "only follow that for nonzero, masks and nms."));
  }
  for (int64_t i = 0; i < args.size(); ++i) {
    for (int64_t entry = 0; entry < args[i].tensors().size(); ++entry) {
      const Tensor& tensor = args[i].tensors()[entry];
      if (tensor.defined() && origins_.of(tensor).origins == FromWeights)
        guard(arguments[i].variables()[entry], tensor);
    }
  }
}

}  // namespace rushlight::graph
