#include "ops/subscript.h"

#include <algorithm>

#include "core/access.h"
#include "core/host.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "dispatch/writes.h"
#include "ops/copy.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/picking.h"
#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

using Step = Subscript::Step;

int64_t clamp_bound(int64_t bound, int64_t size) {
  return bound < 0 ? std::max<int64_t>(bound + size, 0) : std::min(bound, size);
}

Tensor follow_steps(const Tensor& input, Ints steps) {
  const int64_t rank = input.dim();
  Dims sizes;
  Dims strides;
  int64_t offset = input.offset();
  int64_t dim = 0;
  const auto keep_until = [&](int64_t end) {
    for (; dim < end; ++dim) {
      sizes.push_back(input.sizes()[dim]);
      strides.push_back(input.strides()[dim]);
    }
  };
  for (; steps.size() >= Subscript::kStepLength; steps = steps.from(Subscript::kStepLength)) {
    const auto step = static_cast<Step>(steps[0]);
    if (step == Step::Insert) {
      sizes.push_back(1);
      strides.push_back(dim < rank ? input.sizes()[dim] * input.strides()[dim] : 1);
      continue;
    }
    if (step == Step::Keep) {
      keep_until(dim + std::clamp<int64_t>(steps[1], 0, rank - dim));
      continue;
    }
    check<ErrorKind::Index>(dim < rank, "too many indices for a tensor of shape ", input.sizes());
    const int64_t size = input.sizes()[dim];
    const int64_t stride = input.strides()[dim];
    if (step == Step::Select) {
      offset += wrap_index(steps[1], dim, size) * stride;
    } else {
      check<ErrorKind::Value>(steps[3] > 0, "the step of a slice must be greater than zero, but got ", steps[3],
                              ". Use flip to reverse a dimension.");
      const int64_t start = clamp_bound(steps[1], size);
      const int64_t length = std::max<int64_t>(clamp_bound(steps[2], size) - start, 0);
      int64_t wider = 0;
      // Only a step that leaves at most one element can overflow, and then the stride is never used.
      strides.push_back(__builtin_mul_overflow(stride, steps[3], &wider) ? stride : wider);
      sizes.push_back(steps[3] == 1 || length == 0 ? length : (length - 1) / steps[3] + 1);
      offset += start * stride;
    }
    ++dim;
  }
  keep_until(rank);
  return input.alias(sizes, strides, offset);
}

const Op subscript{{
    .signature = "_subscript(Tensor input, int[] steps)",
    .doc = "The view that a key's integers, slices and new axes make.",
    .traits = View | Internal,
    .shape = follow_steps,
    .gradient = [](const Tensor& grad, Args args) { return scatter_back(subscript, grad, args); },
}};

/// Whether writing `target` could change `values` before they are read.
bool overlaps(const Tensor& target, const Tensor& values) {
  const auto end_of = [](const Tensor& tensor) { return tensor.offset() + extent(tensor.sizes(), tensor.strides()); };
  return &target.storage() == &values.storage() && target.offset() < end_of(values) && values.offset() < end_of(target);
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.offset() == b.offset() && a.sizes() == b.sizes() && a.strides() == b.strides();
}

/// Whether a view is one element of the host's memory, and neither a mode nor a history would see a write to it.
bool is_plain_element(const Tensor& view) {
  return view.numel() == 1 && view.device().type == DeviceType::CPU && modes.interceptor == nullptr &&
         !view.requires_grad() && !view.impl()->base->requires_grad;
}

/// Without the leading dimensions of size 1 that it has beyond `rank`.
Tensor trimmed(const Tensor& values, int64_t rank) {
  Ints sizes = values.sizes();
  while (sizes.size() > rank && sizes[0] == 1) sizes = sizes.from(1);
  return sizes.size() == values.dim() ? values : view(values, sizes);
}

}  // namespace

void Subscript::add_ellipsis() {
  // The first takes all the dimensions that are left over.
  if (ellipsis_step_ >= 0) return;
  ellipsis_step_ = steps_.size();
  ellipsis_index_ = indices_.size();
  add(Step::Keep, 0, 0);
}

void Subscript::add_tensor(const Tensor& index) {
  if (index.dim() == 0 && is_integer(index.dtype()) && !is_mask(index)) {
    add_integer(index.item().to<int64_t>());
    return;
  }
  if (index.device().type == DeviceType::CPU && input_.device().type == DeviceType::CUDA) {
    add_tensor(to(index, input_.device()));
    return;
  }
  if (index.dtype() == DType::UInt8 && index.dim() > 0) {
    warn("a uint8 index acts as a mask, which is deprecated. Use a bool tensor, or long() for positions.");
  }
  indices_.resize(indices_.size() + produced_ - covered_);
  if (is_mask(index) && index.dim() == 0) {
    add_new_axis();
    indices_.push_back(index.alias({1}, {1}, index.offset()));
  } else {
    const int64_t count = is_mask(index) ? index.dim() : 1;
    add(Step::Keep, count, count, count);
    indices_.push_back(index);
  }
  covered_ = produced_;
}

Tensor Subscript::resolve() {
  const int64_t left_over = input_.dim() - consumed_;
  check<ErrorKind::Index>(left_over >= 0, "too many indices for a tensor of shape ", input_.sizes(), ": got ",
                          consumed_, input_.dim() == 0 ? ". Use item() to get the value of a 0-dim tensor." : "");
  if (ellipsis_step_ >= 0) {
    steps_[ellipsis_step_ + 1] = left_over;
    // Slices before the ellipsis may come after this place, but like it they only keep dimensions.
    const bool precedes_index = ellipsis_index_ < indices_.size();
    for (int64_t i = 0; i < left_over && precedes_index; ++i) indices_.insert(ellipsis_index_, {});
  }
  if (keeps_all_ && !indices_.empty()) return input_;
  if (input_.requires_grad() || modes.interceptor != nullptr) return subscript(input_, Ints(steps_));
  // With nothing to record, this is all that a call would do, and loops over elements feel the rest.
  Tensor result = follow_steps(input_, steps_);
  link_view(result, input_);
  return result;
}

Tensor Subscript::read() {
  Tensor source = resolve();
  if (indices_.empty()) return source;
  return index_by(source, indices_);
}

void Subscript::write(const Value& value) {
  const Tensor target = resolve();
  if (!value.is_tensor()) {
    // As in PyTorch, a number that is too large for a 16-bit float becomes infinite.
    value.scalar().check_fits(is_inexact(target.dtype()) ? compute_dtype(target.dtype()) : target.dtype());
    if (indices_.empty() && is_plain_element(target) && modes.backlog == nullptr) {
      // Loops over elements feel the cost of a call.
      announce_write(target);
      value.scalar().store(Access::write(target).data(), target.dtype());
    } else if (indices_.empty()) {
      copy.in_place(target, value);
    } else {
      write_picked(target, Tensor::from_scalar(value.scalar(), target.dtype()));
    }
    return;
  }
  const Tensor values = trimmed(value.tensor(), indices_.empty() ? target.dim() : 0);
  if (indices_.empty()) {
    copy.in_place(target, overlaps(target, values) && !is_same_view(target, values) ? clone(values) : values);
  } else {
    write_picked(target, overlaps(target, values) ? clone(values) : values);
  }
}

void Subscript::write_picked(const Tensor& target, const Tensor& values) const {
  const Tensor& mask = indices_.back();
  const bool is_one_value_by_mask =
      values.dim() == 0 && mask.dtype() == DType::Bool && std::ranges::count_if(indices_, &Tensor::defined) == 1;
  if (!is_one_value_by_mask) {
    index_put.in_place(target, indices_, values);
    return;
  }
  // One pass, with no need to list the places.
  check_indices(target.sizes(), indices_);
  Dims shape(mask.sizes());
  shape.resize(target.dim() - (indices_.size() - 1), 1);
  const Tensor aligned = shape.size() == mask.dim() ? mask : view(mask, shape);
  masked_fill.in_place(target, overlaps(target, aligned) ? clone(aligned) : aligned, values);
}

}  // namespace rushlight::ops
