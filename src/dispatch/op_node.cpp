#include "dispatch/op_node.h"

#include <algorithm>
#include <cctype>

#include "dispatch/complex.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "dispatch/sparse.h"
#include "dispatch/writes.h"

namespace rushlight {
namespace {

/// How many gradients an argument has a place for.
int64_t slot_count(const Parameter& parameter, const Value& value) {
  if (!parameter.takes_tensors()) return 0;
  return value.kind() == Value::Kind::TensorList ? value.tensors().size() : 1;
}

bool is_sparse(const Tensor& grad) { return grad.defined() && grad.is_sparse(); }

}  // namespace

OpNode::OpNode(const Op& op, Args args, const Tensor& overwritten, const Tensor& former) : op_(op), args_(args) {
  const std::vector<Parameter>& parameters = op.schema().parameters;
  for (int64_t i = 0; i < args.size(); ++i) {
    const int64_t first = edges.size();
    for (const Tensor& tensor : args[i].tensors()) {
      edges.push_back(tensor.defined() ? gradient_edge(tensor) : Edge());
      if (edges.back()) differentiated_ |= 1U << static_cast<uint32_t>(i);
    }
    edges.resize(first + slot_count(parameters[i], args[i]));
  }
  for (int64_t i = 0; i < args.size(); ++i) {
    const int64_t first = inputs_.size();
    const bool is_saved = (op.parameter_saved_for(i) & differentiated_) != 0;
    has_saved_ = has_saved_ || is_saved;
    for (const Tensor& tensor : args[i].tensors()) {
      Input input;
      if (tensor.defined() && !is_saved) input.stand_in = tensor.stand_in();
      if (tensor.defined() && is_saved) {
        const bool will_change = overwritten.defined() && &tensor.storage() == &overwritten.storage();
        input.saved = SavedTensor(!will_change ? tensor : former.defined() ? former : private_copy(tensor));
      }
      inputs_.push_back(std::move(input));
    }
    inputs_.resize(first + slot_count(parameters[i], args[i]));
  }
  copy_plain_arguments(args);
}

void OpNode::copy_plain_arguments(Args args) {
  for (const Value& value : args) {
    if (value.kind() == Value::Kind::IntList) integers_.extend(value.ints());
    if (value.kind() == Value::Kind::String) text_ += value.as<std::string_view>();
  }
  const int64_t* integers = integers_.data();
  const char* characters = text_.data();
  for (Value& value : args_) {
    if (value.kind() == Value::Kind::IntList) {
      value = Ints(integers, value.ints().size());
      integers += value.ints().size();
    } else if (value.kind() == Value::Kind::String) {
      value = std::string_view(characters, value.as<std::string_view>().size());
      characters += value.as<std::string_view>().size();
    } else if (value.kind() == Value::Kind::Generator) {
      value = {};
    }
  }
}

void OpNode::save_results(TensorList results) {
  // The results already lead here, and a pack hook may raise.
  is_complete_ = false;
  for (int64_t i = 0; i < results.size(); ++i) {
    has_sparse_result_ = has_sparse_result_ || (results[i].defined() && results[i].is_sparse());
    if ((op_.result_saved_for(i) & differentiated_) == 0) continue;
    results_.resize(i + 1);
    if (results[i].defined()) results_[i] = SavedTensor(results[i]);
    has_saved_ = true;
  }
  is_complete_ = true;
}

std::string OpNode::name() const {
  std::string name;
  for (const std::string_view word : split_trimmed(op_.name(), '_')) {
    name += static_cast<char>(std::toupper(word.front()));
    name += word.substr(1);
  }
  return name + "Backward0";
}

Tensors OpNode::backward(TensorList grads, List<bool> needed) {
  if (is_released_) fail_released(*this);
  if (!is_complete_) fail("cannot go backward through ", name(), ": a pack hook kept it from saving its results");
  check<ErrorKind::NotImplemented>(static_cast<bool>(op_.gradient), "the derivative of ", op_.name(),
                                   " is not implemented");

  Tensors inputs;
  for (int64_t i = 0; i < inputs_.size(); ++i) {
    inputs.push_back(inputs_[i].saved.defined() ? inputs_[i].saved.unpack(*this, edges[i]) : inputs_[i].stand_in);
  }
  Tensors results;
  for (int32_t i = 0; i < results_.size(); ++i) {
    const bool is_differentiable = i < outputs.size() && is_inexact(outputs[i].dtype);
    results.push_back(results_[i].unpack(*this, is_differentiable ? Edge{Ref<Node>::share(this), i} : Edge()));
  }
  // Again, because an unpack hook lets other passes run.
  if (is_released_) fail_released(*this);

  Values args{Args(args_)};
  int64_t slot = 0;
  for (int64_t i = 0; i < args.size(); ++i) {
    const int64_t count = slot_count(op_.schema().parameters[i], args[i]);
    if (args[i].is_tensor()) args[i] = inputs[slot];
    if (args[i].kind() == Value::Kind::TensorList) args[i] = TensorList(inputs.data() + slot, count);
    slot += count;
  }
  const InsideOperator inside(true);
  Tensors densified;
  if (!has_sparse_result_ && std::ranges::any_of(grads, is_sparse)) [[unlikely]] {
    for (const Tensor& grad : grads) densified.push_back(is_sparse(grad) ? gradient_for_dense_result(op_, grad) : grad);
    grads = densified;
  }
  if (!op_.has(Holomorphic) || !is_complex(outputs[0].dtype))
    return op_.gradient(Backward(grads, results, needed), args);
  // The rule multiplies by the transposed Jacobian, and a complex gradient needs the conjugate of that.
  Tensors conjugates(grads);
  conjugate_each(conjugates);
  Tensors gradients = op_.gradient(Backward(conjugates, results, needed), args);
  conjugate_each(gradients);
  return gradients;
}

void OpNode::release_saved() {
  if (!has_saved_) return;
  is_released_ = true;
  inputs_.clear();
  results_.clear();
}

}  // namespace rushlight
