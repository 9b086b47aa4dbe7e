// On a GPU, each node of a backward pass runs on the device and the stream that its forward pass ran on.
#pragma once

#include <optional>
#include <vector>

#include "dispatch/backlog.h"

namespace rushlight::autograd {

struct Lane {
  /// A leaf has none of its own: its node outlasts the stream that it was made on. It takes that of its first gradient.
  static std::optional<Lane> of(const Node& node) {
    if (node.outputs.empty() || node.outputs[0].device.type != DeviceType::CUDA || node.is_leaf()) return std::nullopt;
    return Lane{node.outputs[0].device, node.stream};
  }

  bool operator==(const Lane&) const = default;

  Device device;
  void* stream;
};

/// Makes a lane, if there is one, current until the end of the scope.
class InLane {
 public:
  explicit InLane(const std::optional<Lane>& lane) {
    if (lane) enter(*lane);
  }
  InLane(const InLane&) = delete;
  InLane& operator=(const InLane&) = delete;
  ~InLane() {
    if (outer_) leave(*outer_);
  }

 private:
  void enter(const Lane& lane);
  void leave(const Lane& outer) const;

  std::optional<Lane> outer_;
  Device outer_device_;
  Backlog* backlog_ = nullptr;
};

/// Orders the streams of one pass, from the caller's to the nodes' and back.
class Relay {
 public:
  /// Readies a gradient that was made on the current stream for use in `lane`, which it sets if there is none yet.
  void pass(const Tensor& grad, std::optional<Lane>& lane) {
    if (grad.device().type == DeviceType::CUDA) pass_on_gpu(grad, lane);
  }
  /// Has the current streams wait for all that the pass has used.
  void finish() const;

 private:
  void pass_on_gpu(const Tensor& grad, std::optional<Lane>& lane);

  std::vector<Lane> used_;
};

}  // namespace rushlight::autograd
