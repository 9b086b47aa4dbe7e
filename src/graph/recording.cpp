#include "graph/recording.h"

#include <algorithm>
#include <ranges>

#include "dispatch/autocast.h"
#include "dispatch/backlog.h"
#include "dispatch/call.h"
#include "graph/origins.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/reshape.h"
#include "ops/tracing.h"
#include "ops/views.h"

namespace rushlight::graph {
namespace {

using Proceed = FunctionRef<Tensors(Args)>;

constexpr uint8_t kUnforeseeable = FromInputs | FromChance;

constinit thread_local bool is_recording = false;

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

void for_each_tensor(Args args, FunctionRef<void(const Tensor&)> visit) {
  for (const Value& value : args) {
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.defined()) visit(tensor);
    }
  }
}

bool same_geometry(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.offset() == b.offset() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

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

/// Makes a call on the meta device, which reads no values.
Tensors call_on_shapes(Args args, Proceed proceed) {
  const Device meta{DeviceType::Meta};
  Values changed(args);
  std::vector<Tensors> lists(args.size());
  for (int64_t i = 0; i < args.size(); ++i) {
    if (args[i].kind() == Value::Kind::Device) changed[i] = meta;
    if (args[i].tensors().empty()) continue;
    for (const Tensor& x : args[i].tensors())
      lists[i].push_back(x.defined() ? hollow(x.sizes(), x.strides(), x.dtype(), meta) : Tensor());
    changed[i] = args[i].is_tensor() ? Value(lists[i][0]) : Value(lists[i]);
  }
  return proceed(changed);
}

/// Puts autocast ahead of the newest interceptor, so that this sees its conversions as calls.
void renew_autocast() {
  SmallVector<DeviceType, kDeviceTypeCount> enabled;
  for (const DeviceType device : {DeviceType::CPU, DeviceType::CUDA, DeviceType::Meta}) {
    if (autocast::is_enabled(device)) enabled.push_back(device);
    autocast::set_enabled(device, false);
  }
  for (const DeviceType device : enabled) autocast::set_enabled(device, true);
  autocast::clear_cache();
}

class Tracer final : public Interceptor, Origins::Listener {
 public:
  Tracer(const TraceOptions& options, Recorder::Work work, std::vector<Ref<Storage>>& leftovers)
      : options_(options), work_(work), leftovers_(leftovers) {}

  Recording run(Program program, const std::vector<NamedTensor>& inputs) {
    for (const auto& [name, tensor] : options_.weights) {
      weights_.try_emplace(tensor.impl(), Weight{name, tensor.alias()});
      Memory& memory = origins_.of(tensor);
      memory.is_given = memory.is_weight = true;
      origins_.add(tensor, options_.is_frozen ? 0 : FromWeights);
    }
    Tensors arguments;
    for (const auto& [name, tensor] : inputs) {
      graph().inputs.push_back(bind(tensor, {.model = tensor.stand_in(), .name = name}));
      origins_.add(tensor, FromInputs);
      origins_.of(tensor).may_need_gradient = is_inexact(tensor.dtype());
      arguments.push_back(tensor);
    }
    set_active(true);
    renew_autocast();
    std::exception_ptr failure;
    try {
      const Scoped recording(is_recording, true);
      const GradMode with_gradients(true);
      result_.outcome = program(arguments);
      raise_fault();
      for (const Tensor& output : result_.outcome.tensors) graph().outputs.push_back(output_for(output));
    } catch (...) {
      failure = std::current_exception();
    }
    finish();
    if (failure) {
      // The program may have caught the fault, and then failed for want of a result.
      if (!is_interruption(failure)) raise_fault();
      std::rethrow_exception(failure);
    }
    raise_fault();
    return std::move(result_);
  }

 private:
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
  };
  struct Weight {
    std::string name;
    Tensor data;
  };

  Graph& graph() { return result_.graph; }
  Site here() const { return options_.locate ? options_.locate() : Site(); }

  static bool is_interruption(const std::exception_ptr& failure) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception&) {
      return false;
    } catch (...) {
      return true;
    }
  }

  /// Only the first is kept. It is raised at the next call, because what notices it may be unable to throw.
  void note_fault(std::string_view problem) {
    if (!fault_) fault_.emplace(here(), problem);
  }
  void raise_fault() const {
    if (fault_) throw TraceError(*fault_);
  }
  [[noreturn]] void refuse(std::string_view problem) {
    note_fault(problem);
    throw TraceError(*fault_);
  }

  void on_use(Memory& memory) override {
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

  Tensors intercept(const Op& op, Args args, CallForm form, Proceed proceed) override {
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
    const Mark before{graph().steps.size(), graph().variables.size(), prologue_.size()};
    const bool is_taken_apart = takes_apart(op, args, form);
    const uint8_t earlier_reads = std::exchange(reads_, 0);
    const bool was_opaque = std::exchange(is_opaque_, false);
    Tensors results;
    {
      const Scoped recording(records_, is_taken_apart);
      const GradMode gradients(modes.grad_enabled && is_taken_apart && !options_.is_frozen);
      const auto as_composite = [&](Args given) {
        if (op.check) op.check(given);
        return op.composite(given);
      };
      const bool is_forced = is_taken_apart && launches_kernel(op, args);
      results = execute(op, args, form, is_forced ? Proceed(as_composite) : proceed, is_forced);
    }
    const bool has_parts = is_taken_apart && reads_ == 0 && !is_opaque_ && adopts(results);
    if (!has_parts) {
      forget_since(before, args, arguments);
      if (reads_ != 0 && is_outermost) check_shapes_ignore_values(op, args, arguments, results, proceed);
      // A composite chooses between these by the strides, which must not pass for another path.
      add_step(&op == &ops::view && !is_outermost ? ops::reshape : op, args, form, std::move(arguments), results);
    }
    result_.needs_values = result_.needs_values || (reads_ & FromInputs) != 0;
    reads_ |= earlier_reads;
    is_opaque_ = was_opaque;
    return results;
  }

  bool takes_apart(const Op& op, Args args, CallForm form) const {
    if (!op.composite || op.has(View)) return false;
    if (op.name().ends_with('_')) return true;
    if (!options_.keeps || options_.keeps(op, args)) return false;
    // The parts of what has a kernel or a gradient of its own would not have that gradient.
    const bool is_primitive = op.gradient || launches_kernel(op, args);
    return !is_primitive || (options_.is_frozen && form == CallForm::Plain);
  }

  /// Makes a call at any depth, and follows where values come from.
  Tensors execute(const Op& op, Args args, CallForm form, Proceed proceed, bool is_composite = false) {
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

  Tensors execute_on_shapes(Args args, CallForm form, Proceed proceed) {
    const Scoped acting(actor_, Actor::Tracer);
    Tensors results = call_on_shapes(args, proceed);
    if (form == CallForm::InPlace) return {args[0].tensor()};
    for (Tensor& result : results) {
      if (result.defined()) result = hollow(result.sizes(), result.strides(), result.dtype(), device_of(args));
    }
    return results;
  }

  uint8_t note_draws(const Op& op, Args args) {
    if (std::ranges::count(op.schema().parameters, ParameterType::Generator, &Parameter::type) == 0) return 0;
    if (std::ranges::count(args, Value::Kind::Generator, &Value::kind) > 0)
      refuse(text("gives ", op.name(), " a generator, but a graph can only draw from the default one"));
    result_.is_random = true;
    return FromChance;
  }

  void prepare_write(const Tensor& target) {
    const Scoped acting(actor_, Actor::Tracer);
    const GradMode no_grad(false);
    Memory& memory = origins_.of(target);
    if (memory.is_weight && !may_overlap_itself(target.sizes(), target.strides()))
      overwritten_.emplace_back(target.alias(), ops::clone(target));
    if (std::exchange(memory.is_written, true) || !memory.is_given || memory.is_weight) return;
    // Each run of the graph starts from the values that the program made the tensor with.
    const Id root = memory.variables[0];
    const Tensor initial = std::exchange(graph().variables[root].constant, {});
    for (const Id other : memory.variables) {
      if (graph().variables[other].constant.defined()) refuse("writes to memory that several constants share");
    }
    const Id source = graph().add({.model = initial.stand_in(), .constant = ops::clone(initial)});
    prologue_.push_back(Step::call(ops::clone, {Argument::of(source)}, {root}));
    memory.is_given = false;
  }

  Id bind(const Tensor& tensor, Variable variable) {
    if (tensor.is_sparse()) refuse("uses a sparse tensor, which a graph cannot hold");
    Memory& memory = origins_.of(tensor);
    const bool is_root = memory.variables.empty() || variable.is_steady || variable.constant.defined();
    if (!is_root) variable.alias_of = graph().root(memory.variables.back());
    const Id id = graph().add(std::move(variable));
    memory.variables.push_back(id);
    const bool is_new = bindings_.insert_or_assign(tensor.impl(), Binding{tensor, id, &tensor.storage()}).second;
    if (is_new && !weights_.contains(tensor.impl())) temporaries_.push_back(tensor.impl());
    return id;
  }

  /// `kAbsent` if the tensor is new, or was given other memory behind the operators' back.
  Id bound(const Tensor& tensor) {
    const auto found = bindings_.find(tensor.impl());
    if (found == bindings_.end() || found->second.storage != &tensor.storage()) return kAbsent;
    const Id id = found->second.variable;
    return id != kAbsent && same_geometry(tensor, graph().variables[id].model) ? id : kAbsent;
  }

  Id emit(const Op& op, std::vector<Argument> arguments, const Tensor& result) {
    Step step = Step::call(op, std::move(arguments));
    if (result.defined()) step.results = {bind(result, {.model = result.stand_in()})};
    step.scope = site_.scope;
    step.place = site_.place;
    graph().steps.push_back(std::move(step));
    return result.defined() ? graph().steps.back().results[0] : kAbsent;
  }

  /// `.data`, and the aliases that composites and the bindings make without a call.
  Id derive_alias(const Tensor& tensor, const Memory& memory) {
    for (const Id other : std::views::reverse(memory.variables)) {
      if (same_geometry(tensor, graph().variables[other].model))
        return emit(ops::detach, {Argument::of(other)}, tensor);
    }
    if (memory.is_given || memory.variables.empty()) return kAbsent;
    // The columns of what a mask picks.
    const Tensor& whole = graph().variables[memory.variables[0]].model;
    if (whole.dim() != 2 || !whole.is_contiguous() || tensor.offset() >= whole.size(1)) return kAbsent;
    if (!same_geometry(tensor, whole.alias({whole.size(0)}, {whole.stride(0)}, tensor.offset()))) return kAbsent;
    return emit(ops::select, {Argument::of(memory.variables[0]), Value(1), Value(tensor.offset())}, tensor);
  }

  /// `is_outermost` if the tensor is the program's, and not one inside a composite.
  Id variable_for(const Tensor& tensor, bool is_outermost) {
    Memory& memory = origins_.of(tensor);
    if (tensor.storage().is_exposed() && !memory.is_given && !memory.variables.empty())
      refuse("uses a tensor whose memory it has shared, as with numpy(), so that it may have been changed there");
    if (const Id known = bound(tensor); known != kAbsent) return known;
    if (const auto weight = weights_.find(tensor.impl()); weight != weights_.end()) {
      check_keeps_its_data(tensor, weight->second);
      memory.may_need_gradient = is_inexact(tensor.dtype());
      graph().inputs.push_back(
          bind(tensor, {.model = tensor.stand_in(), .name = weight->second.name, .is_steady = true}));
      return graph().inputs.back();
    }
    // An alias of a weight that the program has not used yet.
    for (const NamedTensor& weight : memory.is_weight ? options_.weights : std::vector<NamedTensor>()) {
      if (&weight.tensor.storage() == &tensor.storage() && same_geometry(weight.tensor, tensor))
        variable_for(weight.tensor, true);
    }
    if (const Id alias = tensor.requires_grad() ? kAbsent : derive_alias(tensor, memory); alias != kAbsent)
      return alias;
    const bool is_computed = !memory.is_given && (!memory.variables.empty() || memory.origins != 0);
    if (!is_outermost && (is_computed || tensor.dim() > 0)) {
      is_opaque_ = true;
      return kAbsent;
    }
    if (is_computed) refuse("uses a view of a tensor that was made without an operator");
    if (std::ranges::count(leftovers_, &tensor.storage(), &Ref<Storage>::get) > 0) {
      refuse(
          "uses a tensor that an earlier call computed from its inputs. A graph has no such state: pass the tensor "
          "in and return it, or keep it in a buffer and write to that in place.");
    }
    memory.is_given = true;
    memory.may_need_gradient = tensor.requires_grad();
    if (tensor.requires_grad() && !options_.is_frozen) origins_.add(tensor, FromWeights);
    return bind(tensor, {.model = tensor.stand_in(), .constant = tensor});
  }

  void check_keeps_its_data(const Tensor& tensor, const Weight& weight) {
    if (&tensor.storage() == &weight.data.storage() && same_geometry(tensor, weight.data)) return;
    tensor.take_data_of(weight.data);
    refuse(text("replaces the data of ", weight.name, ", which a graph can only write to in place"));
  }

  /// What a program computes without gradients must pass none on when the graph runs with them.
  Id operand_for(const Tensor& tensor, bool is_outermost) {
    const Id id = variable_for(tensor, is_outermost);
    if (id == kAbsent || modes.grad_enabled || options_.is_frozen || !origins_.of(tensor).may_need_gradient) return id;
    const Tensor alias = tensor.alias();
    const Id detached = emit(ops::detach, {Argument::of(id)}, alias);
    graph().variables[detached].alias_of = graph().root(id);
    return detached;
  }

  std::vector<Argument> arguments_for(const Op& op, Args args, CallForm form, bool is_outermost) {
    if (form == CallForm::InPlace && op.has(Overwrites)) {
      // A composite, or `out=`, has allocated a tensor itself, and is about to fill it.
      const Tensor& target = args[0].tensor();
      const bool is_ours = !is_outermost || (follows_out_ && bindings_.contains(target.impl()));
      const Memory& memory = origins_.of(target);
      if (is_ours && memory.variables.empty() && memory.origins == 0 && !memory.is_given && target.is_contiguous() &&
          target.numel() * target.itemsize() == target.storage().bytes())
        emit(ops::empty, {Value(target.sizes()), Value(target.dtype()), Value(target.device())}, target);
    }
    if (is_outermost) follows_out_ = form == CallForm::Out || (follows_out_ && &op == &ops::copy);
    std::vector<Argument> arguments;
    for (const Value& value : args) {
      if (value.kind() == Value::Kind::Generator) note_draws(op, args);
      if (!value.is_tensor() && value.kind() != Value::Kind::TensorList) {
        arguments.emplace_back(value);
        continue;
      }
      Ids ids;
      for (const Tensor& tensor : value.tensors())
        ids.push_back(tensor.defined() ? operand_for(tensor, is_outermost) : kAbsent);
      arguments.emplace_back(value.is_tensor() ? Argument::Form::Tensor : Argument::Form::TensorList, std::move(ids));
    }
    return arguments;
  }

  /// Whether the parts of a composite have made its results.
  bool adopts(TensorList results) {
    for (const Tensor& result : results) {
      if (result.defined()) variable_for(result, false);
    }
    return !is_opaque_;
  }

  /// Drops the parts of a composite that becomes one step after all, and gives its arguments their old variables.
  void forget_since(const Mark& mark, Args args, const std::vector<Argument>& arguments) {
    graph().steps.resize(mark.steps);
    if (graph().variables.size() == mark.variables) return;
    const auto is_dropped = [&](Id id) { return std::cmp_greater_equal(id, mark.variables); };
    for (auto& [impl, binding] : bindings_) {
      if (is_dropped(binding.variable)) binding.variable = kAbsent;
    }
    origins_.for_each([&](Memory& memory) {
      if (std::erase_if(memory.variables, is_dropped) > 0 && memory.variables.empty())
        memory.is_given = memory.is_weight;
    });
    std::erase_if(prologue_, [&](const Step& step) { return is_dropped(step.results[0]); });
    // How many there were may depend on values, which must not show in the numbers of later ones.
    if (prologue_.size() == mark.prologue) graph().variables.resize(mark.variables);
    for (int64_t i = 0; i < args.size(); ++i) {
      for (int64_t entry = 0; entry < args[i].tensors().size(); ++entry) {
        const auto found = bindings_.find(args[i].tensors()[entry].impl());
        if (found != bindings_.end() && found->second.variable == kAbsent)
          found->second.variable = arguments[i].variables()[entry];
      }
    }
  }

  /// The program would see the shapes of the results, and might use them as plain numbers.
  void check_shapes_ignore_values(const Op& op, Args args, const std::vector<Argument>& arguments, TensorList results,
                                  Proceed proceed) {
    const auto same_shape = [](const Tensor& a, const Tensor& b) { return !a.defined() || a.sizes() == b.sizes(); };
    try {
      if (std::ranges::equal(call_on_shapes(args, proceed), results, same_shape)) return;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it needs the values
    }
    if ((reads_ & kUnforeseeable) != 0) {
      refuse(
          text("calls ", op.name() == "argwhere" ? "nonzero or indexes by a mask" : op.name(),
               ", and so gets a result whose shape or form depends on the values of a tensor. A graph would keep the "
               "example's. Keep the shape fixed, for example with where or masked_fill."));
    }
    for (int64_t i = 0; i < args.size(); ++i) {
      for (int64_t entry = 0; entry < args[i].tensors().size(); ++entry) {
        const Tensor& tensor = args[i].tensors()[entry];
        if (tensor.defined() && origins_.of(tensor).origins == FromWeights)
          guard(arguments[i].variables()[entry], tensor);
      }
    }
  }

  void guard(Id variable, const Tensor& tensor) {
    const GradMode no_grad(false);
    const Tensor seen = ops::clone(tensor);
    const Id expected = graph().add({.model = seen.stand_in(), .constant = seen});
    emit(ops::check_unchanged, {Argument::of(variable), Argument::of(expected), Value(site_.place)}, {});
  }

  /// No call has come since the program read them, so they still have those values.
  void guard_read_weights() {
    for (const ReadWeight& read : std::exchange(read_weights_, {})) {
      site_ = read.site;
      bool is_weight = false;
      for (const NamedTensor& weight : options_.weights) {
        if (&weight.tensor.storage() != read.storage) continue;
        is_weight = true;
        guard(variable_for(weight.tensor, true), weight.tensor);
      }
      if (is_weight || read.variables.empty()) continue;
      const Tensor& model = graph().variables[read.variables[0]].model;
      guard(read.variables[0],
            Tensor::over(read.holder, model.sizes(), model.strides(), model.offset(), model.dtype(), model.device()));
    }
  }

  void add_step(const Op& op, Args args, CallForm form, std::vector<Argument> arguments, TensorList results) {
    bool may_need_gradient = false;
    for_each_tensor(args, [&](const Tensor& x) { may_need_gradient |= origins_.of(x).may_need_gradient; });
    may_need_gradient = may_need_gradient && modes.grad_enabled && !op.has(NoGradient);
    // A change of geometry in place is a view, for which the tensor stands from then on.
    const bool is_in_place = form == CallForm::InPlace && !op.has(View);
    // `to` and `dropout` often give back their argument. Whether `contiguous` does depends on more than its shape.
    const bool is_idle = form == CallForm::Plain && results.size() == 1 && !args.empty() && args[0].is_tensor() &&
                         results[0].is(args[0].tensor()) && bound(results[0]) != kAbsent && !op.name().ends_with('_');
    if (is_idle && (&op != &ops::contiguous || origins_.of(results[0]).is_given || !modes.grad_enabled)) return;
    const Id viewed = arguments.empty() ? kAbsent : arguments[0].variable();
    Step step{.op = &op, .arguments = std::move(arguments), .is_in_place = is_in_place};
    step.scope = site_.scope;
    step.place = site_.place;
    for (const Tensor& result : results) {
      if (result.defined()) origins_.of(result).may_need_gradient |= may_need_gradient && is_inexact(result.dtype());
      if (is_in_place) break;
      step.results.push_back(result.defined() ? bind(result, {.model = result.stand_in()}) : kAbsent);
      // Several weights may lie in one storage.
      if (viewed != kAbsent && result.defined() && &result.storage() == &args[0].tensor().storage())
        graph().variables[step.results.back()].alias_of = graph().root(viewed);
    }
    graph().steps.push_back(std::move(step));
  }

  Id output_for(const Tensor& output) {
    const Scoped acting(actor_, Actor::Tracer);
    const GradMode no_grad(false);
    guard_read_weights();
    site_ = {};
    const Id id = variable_for(output, true);
    // The caller may write to what it gets.
    const Memory& memory = origins_.of(output);
    return memory.is_given && !memory.is_weight ? emit(ops::clone, {Argument::of(id)}, ops::clone(output)) : id;
  }

  void sweep() {
    // From the newest, as a view keeps its base alive.
    for (const TensorImpl*& impl : std::views::reverse(temporaries_)) {
      if (impl->use_count() == 1) bindings_.erase(std::exchange(impl, nullptr));
    }
    std::erase(temporaries_, nullptr);
    origins_.sweep();
  }

  /// Leaves the weights as they were.
  void finish() {
    actor_ = Actor::Tracer;
    set_active(false);
    autocast::clear_cache();
    const GradMode no_grad(false);
    for (Tensor& output : result_.outcome.tensors) {
      if (origins_.of(output).is_weight) output = ops::clone(output);
    }
    for (const auto& [target, values] : std::views::reverse(overwritten_)) ops::copy.in_place(target, values);
    for (const NamedTensor& weight : options_.weights) {
      try {
        check_keeps_its_data(weight.tensor, weights_.at(weight.tensor.impl()));
      } catch (const TraceError&) {  // NOLINT(bugprone-empty-catch): it is noted, and the others must be restored too
      }
    }
    graph().steps.insert(graph().steps.begin(), prologue_.begin(), prologue_.end());
    std::erase_if(leftovers_, [](const Ref<Storage>& storage) { return storage->use_count() == 1; });
    sweep();
    origins_.for_each([&](const Memory& memory) {
      if ((memory.origins & FromInputs) != 0 && !memory.is_weight) leftovers_.push_back(memory.storage);
    });
  }

  struct ReadWeight {
    const Storage* storage;
    Ref<Storage> holder;
    std::vector<Id> variables;
    Site site;
  };

  const TraceOptions& options_;
  Recorder::Work work_;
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
  bool follows_out_ = false;
};

}  // namespace

TraceError::TraceError(const Site& site, std::string_view problem)
    : Error(ErrorKind::Runtime, text("cannot capture a graph: ", site.place.empty() ? "the model" : "the code at ",
                                     site.place, " ", problem)) {}

Recording Recorder::run(Program program, const std::vector<NamedTensor>& inputs, Work work) {
  check(!is_recording, "a graph cannot be captured while another is");
  pay_backlog();
  const Scoped<Backlog*> eager(modes.backlog, nullptr);
  Generator& generator = Generator::standard();
  const std::pair state(generator.seed(), generator.position());
  const auto rewind = [&](const Generator* /*unused*/) { generator.reset(state.first, state.second); };
  const std::unique_ptr<Generator, decltype(rewind)> rewinding(&generator, rewind);
  return Tracer(options_, work, leftovers_).run(program, inputs);
}

bool is_tracing() { return is_recording; }

Tensor hollow(Ints sizes, Ints strides, DType dtype, Device device) {
  return Tensor::over(Storage::without_data(extent(sizes, strides) * itemsize(dtype)), sizes, strides, 0, dtype,
                      device);
}

}  // namespace rushlight::graph
