#include "graph/tracing/recording.h"

#include <ranges>

#include "dispatch/autocast.h"
#include "dispatch/backlog.h"
#include "graph/tracing/tracer.h"
#include "ops/copy.h"

namespace rushlight::graph {
namespace {

constinit thread_local bool is_recording = false;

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

bool is_interruption(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception&) {
    return false;
  } catch (...) {
    return true;
  }
}

}  // namespace

Recording Tracer::run(Program program, const std::vector<NamedTensor>& inputs) {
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

void Tracer::note_fault(std::string_view problem) {
  if (!fault_) fault_.emplace(here(), problem);
}

void Tracer::raise_fault() const {
  if (fault_) throw TraceError(*fault_);
}

void Tracer::refuse(std::string_view problem) {
  note_fault(problem);
  throw TraceError(*fault_);
}

void Tracer::finish() {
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

TraceError::TraceError(const Site& site, std::string_view problem)
    : Error(ErrorKind::Runtime, text("cannot capture a graph: ", site.place.empty() ? "the model" : "the code at ",
                                     site.place, " ", problem)) {}

Recording Recorder::run(Program program, const std::vector<NamedTensor>& inputs, Work work, Ints counts) {
  check(!is_recording, "a graph cannot be captured while another is");
  pay_backlog();
  const Scoped<Backlog*> eager(modes.backlog, nullptr);
  Generator& generator = Generator::standard();
  const std::pair state(generator.seed(), generator.position());
  const auto rewind = [&](const Generator* /*unused*/) { generator.reset(state.first, state.second); };
  const std::unique_ptr<Generator, decltype(rewind)> rewinding(&generator, rewind);
  return Tracer(options_, work, counts, leftovers_).run(program, inputs);
}

bool is_tracing() { return is_recording; }

}  // namespace rushlight::graph
