// cuDNN's graph API: operations are described, its heuristics propose engines, and one of those becomes a plan.
#pragma once

#include <optional>
#include <vector>

#include "cuda/cudnn/library.h"

namespace rushlight::cuda {

class GraphPart {
 public:
  explicit GraphPart(cudnnBackendDescriptorType_t kind);
  /// An array, which an execution names by `id`. It is not finished yet.
  static GraphPart tensor(int64_t id, DType dtype, Ints sizes, Ints strides, int64_t alignment);

  GraphPart& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  GraphPart& set(cudnnBackendAttributeName_t name, Ints values) {
    return set(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  GraphPart& set(cudnnBackendAttributeName_t name, DType dtype);
  GraphPart& set(cudnnBackendAttributeName_t name, const GraphPart& part);
  GraphPart& set(cudnnBackendAttributeName_t name, const Session& session);

  /// Finalizes it, which is when the library checks it.
  GraphPart finish();
  /// False if the library cannot do what this describes.
  bool try_finish();
  /// Fills at most `room` values, and returns how many there are.
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room, void* values) const;

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

 private:
  Descriptor<cudnnBackendDescriptor_t> handle_;
};

/// Which engines may be used, and how one is chosen.
struct EnginePolicy {
  /// As the settings are now.
  static EnginePolicy for_data(DType dtype);

  bool allows_tensor_cores;
  bool is_deterministic;
  bool benchmarks;
};

/// Operations whose arrays in memory have the ids 1, 2 and so on, and which overwrite their results.
class GraphPlan {
 public:
  /// `parts` are what the operations refer to.
  GraphPlan(std::vector<GraphPart> parts, std::vector<GraphPart> operations, EnginePolicy policy)
      : parts_(std::move(parts)), operations_(std::move(operations)), policy_(policy) {}

  /// The first call chooses an engine by running it. False if there is none.
  bool try_run(const Session& session, List<const void*> arrays);

 private:
  struct Candidate {
    GraphPart configuration;
    GraphPart plan;
    int64_t workspace_bytes;
  };

  static cudnnStatus_t execute(const Session& session, const Candidate& candidate, List<const void*> arrays);
  void choose(const Session& session, List<const void*> arrays);

  std::vector<GraphPart> parts_;
  std::vector<GraphPart> operations_;
  EnginePolicy policy_;
  std::optional<Candidate> chosen_;
  bool is_impossible_ = false;
};

}  // namespace rushlight::cuda
