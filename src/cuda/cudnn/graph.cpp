#include "cuda/cudnn/graph.h"

#include <algorithm>
#include <numeric>

#include "core/function_ref.h"
#include "cuda/runtime/memory.h"
#include "cuda/runtime/settings.h"

namespace rushlight::cuda {
namespace {

// With `benchmark`, this many of the engines that work are timed. PyTorch's default is the same.
constexpr int kMostTimed = 10;

/// Configurations of engines, the most promising first.
std::vector<GraphPart> proposals(const GraphPart& graph, cudnnBackendHeurMode_t mode) {
  GraphPart heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
  if (!heuristics.try_finish()) return {};
  const int64_t count = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  if (count == 0) return {};
  // The library fills descriptors that the caller has made.
  std::vector<GraphPart> found;
  std::vector<cudnnBackendDescriptor_t> handles(count);
  for (auto& handle : handles) handle = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle();
  const int64_t filled = heuristics.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                                        static_cast<void*>(handles.data()));
  found.erase(found.begin() + std::min(filled, count), found.end());
  return found;
}

bool is_allowed(const GraphPart& configuration, const EnginePolicy& policy) {
  const GraphPart engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.handle();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&handle));
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count =
      engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
  return std::none_of(notes.begin(), notes.begin() + std::min<int64_t>(count, notes.size()), [&](auto note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !policy.allows_tensor_cores) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && policy.is_deterministic);
  });
}

double milliseconds_of(FunctionRef<void()> work) {
  Event start(Event::Options{.is_timed = true});
  Event end(Event::Options{.is_timed = true});
  start.record(current_stream());
  work();
  end.record(current_stream());
  end.wait_quietly();
  return start.milliseconds_until(end);
}

}  // namespace

GraphPart::GraphPart(cudnnBackendDescriptorType_t kind) {
  cudnnBackendDescriptor_t handle = nullptr;
  cudnn().cudnnBackendCreateDescriptor(kind, &handle);
  handle_.reset(handle);
}

GraphPart GraphPart::tensor(int64_t id, DType dtype, Ints sizes, Ints strides, int64_t alignment) {
  GraphPart array(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  array.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, dtype)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{alignment});
  return array;
}

GraphPart& GraphPart::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                          const void* values) {
  cudnn().cudnnBackendSetAttribute(handle(), name, type, count, values);
  return *this;
}

GraphPart& GraphPart::set(cudnnBackendAttributeName_t name, DType dtype) {
  const cudnnDataType_t type = cudnn_type(dtype);
  return set(name, CUDNN_TYPE_DATA_TYPE, 1, &type);
}

GraphPart& GraphPart::set(cudnnBackendAttributeName_t name, const GraphPart& part) {
  cudnnBackendDescriptor_t other = part.handle();
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&other));
}

GraphPart& GraphPart::set(cudnnBackendAttributeName_t name, const Session& session) {
  cudnnHandle_t library = session.handle();
  return set(name, CUDNN_TYPE_HANDLE, 1, static_cast<const void*>(&library));
}

GraphPart GraphPart::finish() {
  cudnn().cudnnBackendFinalize(handle());
  return std::move(*this);
}

// Engines that cannot run something say so with all kinds of status.
bool GraphPart::try_finish() { return cudnn().cudnnBackendFinalize.attempt(handle()) == CUDNN_STATUS_SUCCESS; }

int64_t GraphPart::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room,
                       void* values) const {
  int64_t count = 0;
  cudnn().cudnnBackendGetAttribute(handle(), name, type, room, &count, values);
  return count;
}

EnginePolicy EnginePolicy::for_data(DType dtype) {
  const bool is_deterministic = settings.is_deterministic || settings.cudnn_is_deterministic;
  return {.allows_tensor_cores = dtype != DType::Float32 || settings.cudnn_allows_tf32,
          .is_deterministic = is_deterministic,
          .benchmarks = settings.cudnn_benchmarks};
}

cudnnStatus_t GraphPlan::execute(const Session& session, const Candidate& candidate, List<const void*> arrays) {
  const Scratch workspace = candidate.workspace_bytes > 0 ? Scratch(candidate.workspace_bytes) : Scratch();
  const void* workspace_address = workspace.data();
  Dims ids(arrays.size());
  std::iota(ids.begin(), ids.end(), 1);
  const GraphPart addresses =
      GraphPart(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, arrays.size(),
               static_cast<const void*>(arrays.data()))
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, static_cast<const void*>(&workspace_address))
          .finish();
  return cudnn().cudnnBackendExecute.attempt(session.handle(), candidate.plan.handle(), addresses.handle());
}

void GraphPlan::choose(const Session& session, List<const void*> arrays) {
  GraphPart graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  std::vector<cudnnBackendDescriptor_t> handles(operations_.size());
  std::ranges::transform(operations_, handles.begin(), &GraphPart::handle);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, session)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles),
           static_cast<const void*>(handles.data()));
  is_impossible_ = !graph.try_finish();
  if (is_impossible_) return;

  const bool is_capturing = current_stream().is_capturing();
  const bool times = policy_.benchmarks && !is_capturing;
  int trials_left = times ? kMostTimed : 1;
  double best = 0;
  std::exception_ptr lack_of_memory;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (chosen_) break;
    for (GraphPart& configuration : proposals(graph, mode)) {
      if (trials_left == 0 || !is_allowed(configuration, policy_)) continue;
      GraphPart plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, session).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.try_finish()) continue;
      Candidate candidate{std::move(configuration), std::move(plan), 0};
      candidate.plan.get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &candidate.workspace_bytes);
      try {
        if (execute(session, candidate, arrays) != CUDNN_STATUS_SUCCESS) continue;
        const double time = times ? milliseconds_of([&] { execute(session, candidate, arrays); }) : 0;
        if (!chosen_ || time < best) {
          chosen_ = std::move(candidate);
          best = time;
        }
        --trials_left;
      } catch (const Error& error) {
        // The next may need a smaller workspace.
        if (error.kind() != ErrorKind::OutOfMemory) throw;
        lack_of_memory = std::current_exception();
      }
    }
  }
  if (!chosen_ && lack_of_memory) std::rethrow_exception(lack_of_memory);
  // Every engine fails in a capture that has been spoilt, which says nothing about later calls.
  is_impossible_ = !chosen_ && !is_capturing;
  if (chosen_) parts_.push_back(std::move(graph));
}

bool GraphPlan::try_run(const Session& session, List<const void*> arrays) {
  if (!chosen_ && !is_impossible_) {
    choose(session, arrays);
    // After a benchmark, the result is that of the last engine, and later calls would differ from it.
    if (!policy_.benchmarks) return chosen_.has_value();
  }
  if (chosen_) cudnn().cudnnBackendExecute.require(execute(session, *chosen_, arrays));
  return chosen_.has_value();
}

}  // namespace rushlight::cuda
