#pragma once

#include "dispatch/node.h"
#include "dispatch/op.h"

namespace rushlight {

/// The node of an operator call: a copy of the arguments, with the data of only those that the record saves.
class OpNode final : public Node {
 public:
  /// Arguments that share memory with `overwritten` are saved as copies, or as `former` if that is given.
  OpNode(const Op& op, Args args, const Tensor& overwritten = {}, const Tensor& former = {});

  /// Call once the results have their values and their final version.
  void save_results(TensorList results);

  std::string name() const override;
  Tensors backward(TensorList grads, List<bool> needed) override;
  void release_saved() override;

 private:
  struct Input {
    SavedTensor saved;
    Tensor stand_in;
  };

  void copy_plain_arguments(Args args);

  const Op& op_;
  SmallVector<Value, 4> args_;
  SmallVector<Input, 2> inputs_;  // one for each edge
  SmallVector<SavedTensor, 1> results_;
  Dims integers_;                // behind the lists in `args_`
  std::string text_;             // behind the strings in `args_`
  uint32_t differentiated_ = 0;  // the parameters that need a gradient
  bool has_saved_ = false;
  bool has_sparse_result_ = false;
  bool is_complete_ = true;
  bool is_released_ = false;
};

}  // namespace rushlight
