#include "distributed/reducer.h"

#include <algorithm>

#include "autograd/accumulate.h"
#include "autograd/engine.h"
#include "autograd/pass_end.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/sparse/entries.h"
#include "ops/views.h"

namespace rushlight::distributed {
namespace {

constexpr size_t kMostNamesShown = 8;

LeafNode& leaf_of(const Tensor& parameter) { return static_cast<LeafNode&>(*current_node(parameter)); }

bool has_sparse_rows(const Tensor& grad) {
  return grad.sparsity() == Sparsity::Coo && sparse_parts(grad).sparse_dim() == 1;
}

/// Rank 0's orders. A weight loses its hidden layout on any rank that shares it with NumPy, so those of ranks can
/// differ.
std::vector<ElementOrder> agree_on_orders(Store& store, const std::vector<NamedTensor>& parameters) {
  std::vector<ElementOrder> orders;
  std::vector<int64_t*> fields;
  orders.reserve(parameters.size());
  for (const NamedTensor& parameter : parameters) {
    ElementOrder& order = orders.emplace_back(ElementOrder::of(parameter.tensor));
    fields.insert(fields.end(), {&order.channels, &order.positions});
    for (int64_t& stride : order.strides) fields.push_back(&stride);
  }
  const Tensor numbers = Tensor::empty({std::ssize(fields)}, DType::Int64);
  for (size_t i = 0; i < fields.size(); ++i) numbers.data<int64_t>()[i] = *fields[i];
  store.broadcast("orders", numbers, 0);
  for (size_t i = 0; i < fields.size(); ++i) *fields[i] = numbers.data<int64_t>()[i];
  return orders;
}

}  // namespace

/// For each parameter, the number of ranks of which each fact is true.
struct Reducer::Census {
  enum Fact : uint8_t { HasGradient, IsUnused, IsLate, IsDense, kFacts };

  explicit Census(int64_t members) : counts(ops::zeros(Ints{members * kFacts}, DType::Int64, Device())) {}
  int64_t& at(size_t member, Fact fact) const { return counts.data<int64_t>()[member * kFacts + fact]; }

  Tensor counts;
  Pending wait;
};

/// It does nothing once the reducer has ended, since a parameter outlives any wrapper around its model.
class Reducer::ParameterHook final : public Hook {
 public:
  ParameterHook(std::weak_ptr<Reducer> reducer, int64_t index) : reducer_(std::move(reducer)), index_(index) {}

  /// It is given the gradient before that is accumulated, and nothing afterwards.
  void run(Tensors& grads, TensorList /*context*/) override {
    const std::shared_ptr<Reducer> reducer = reducer_.lock();
    if (!reducer) return;
    if (grads.empty()) {
      reducer->on_accumulated(reducer->members_[index_]);
    } else {
      reducer->divert_if_late(reducer->members_[index_], grads[0]);
    }
  }
  bool is_alive() const { return !reducer_.expired(); }

 private:
  std::weak_ptr<Reducer> reducer_;
  int64_t index_;
};

class Reducer::OutputHook final : public Hook {
 public:
  explicit OutputHook(std::shared_ptr<Reducer> reducer) : reducer_(std::move(reducer)) {}

  void run(Tensors& /*grads*/, TensorList /*context*/) override {
    // Such a pass, as for a gradient penalty, takes part only if it accumulates into a parameter.
    if (!autograd::is_in_partial_pass()) reducer_->begin_in_pass();
  }

 private:
  std::shared_ptr<Reducer> reducer_;
};

Reducer::Reducer(std::shared_ptr<Store> store, const std::vector<NamedTensor>& parameters,
                 std::vector<int64_t> bucket_bytes)
    : store_(std::move(store)), bucket_store_(store_), bucket_bytes_(std::move(bucket_bytes)) {
  check<ErrorKind::Value>(!bucket_bytes_.empty(), "a bucket needs a size");
  set_divisor(store_->size());
  for (const NamedTensor& parameter : parameters) {
    check_is_strided(parameter.tensor, "data-parallel training");
    check(is_leaf(parameter.tensor), "the parameter '", parameter.name, "' is not a leaf, so it gets no gradient");
  }
  std::vector<ElementOrder> orders = agree_on_orders(*store_, parameters);
  for (size_t i = 0; i < parameters.size(); ++i) {
    members_.push_back({parameters[i], Dims(parameters[i].tensor.sizes()), std::move(orders[i])});
  }
}

void Reducer::before_forward(StepOptions options) {
  // Checkpointing runs the forward pass again in the middle of the backward one.
  if (is_exchanging()) return;
  options_ = options;
  if (!options.allows_unused && !unused_.empty()) {
    std::string names;
    for (size_t i = 0; i < std::min(unused_.size(), kMostNamesShown); ++i) {
      names += text(std::string_view(i == 0 ? "'" : ", '"), members_[unused_[i]].name, "'");
    }
    if (unused_.size() > kMostNamesShown) names += text(" and ", unused_.size() - kMostNamesShown, " more");
    fail("in the last step, at least one rank got no gradient for ", names,
         ". If the loss is not meant to depend on every parameter in every step, pass find_unused_parameters=True.");
  }
  if (std::exchange(has_exchanged_, false)) {
    for (Member& member : members_) member.is_used = false;
  }
  if (is_plan_stale()) plan();
  is_armed_ =
      options.averages && std::ranges::any_of(members_, [](const Member& m) { return m.tensor.requires_grad(); });
}

void Reducer::watch(TensorList outputs) {
  if (!is_armed_) return;
  const auto hook = make_ref<OutputHook>(shared_from_this());
  for (const Tensor& output : outputs) {
    const Edge edge = gradient_edge(output);
    if (edge && !edge.node->is_leaf()) edge.node->outputs[edge.output].hooks.add(hook);
  }
}

void Reducer::stand_in() {
  for (const Member& member : members_) set_grad(member.tensor, {});
  const std::shared_ptr<Census> census = begin();
  send_rest(*census, true);
  receive(*census);
  finish(*census);
}

void Reducer::send_buckets_through(std::shared_ptr<Store> store, bool averages) {
  check(!is_exchanging(), "the way in which gradients are sent cannot change during a backward pass");
  bucket_store_ = std::move(store);
  bucket_store_averages_ = averages;
  plan();
}

Tensors Reducer::parameters_in(int64_t bucket) const {
  Tensors parameters;
  for (const int64_t index : parcels_[bucket].members) parameters.push_back(members_[index].tensor);
  return parameters;
}

bool Reducer::is_plan_stale() const {
  return std::ranges::any_of(members_, [&](const Member& member) {
    check(member.tensor.sizes() == Ints(member.sizes), "the parameter '", member.name, "' had the shape ",
          Ints(member.sizes), " when its model was wrapped, but now has ", member.tensor.sizes());
    if (member.parcel >= 0) return !parcels_[member.parcel].bucket.suits(member.tensor);
    return member.tensor.requires_grad() && !member.is_tracked;
  });
}

// Last parameters first, which is about the order in which their gradients come.
void Reducer::plan() {
  parcels_.clear();
  std::vector<Parcel> filling;
  const auto close = [&](Parcel& parcel) {
    for (const int64_t index : parcel.members) members_[index].parcel = std::ssize(parcels_);
    parcels_.push_back(std::move(parcel));
  };
  for (int64_t index = std::ssize(members_) - 1; index >= 0; --index) {
    Member& member = members_[index];
    if (member.tensor.requires_grad() && !member.is_tracked) track(index);
    if (!member.is_tracked || member.has_sparse_gradient) continue;
    auto parcel = std::ranges::find_if(filling, [&](const Parcel& p) { return p.bucket.suits(member.tensor); });
    if (parcel == filling.end()) parcel = filling.emplace(filling.end());
    member.slot = parcel->bucket.add(member.tensor,
                                     bucket_store_averages_ ? ElementOrder::row_major(member.tensor) : member.order);
    parcel->members.push_back(index);
    if (parcel->bucket.bytes() < bucket_bytes_[std::min(parcels_.size(), bucket_bytes_.size() - 1)]) continue;
    close(*parcel);
    filling.erase(parcel);
  }
  std::ranges::for_each(filling, close);
}

void Reducer::track(int64_t index) {
  const auto hook = make_ref<ParameterHook>(weak_from_this(), index);
  LeafNode& leaf = leaf_of(members_[index].tensor);
  leaf.before.add(hook);
  leaf.settled.add(hook);
  members_[index].is_tracked = true;
}

bool Reducer::is_exchanging() {
  if (!exchange_) return false;
  if (!exchange_->expired()) return true;
  check(sent_ == 0 && std::ranges::none_of(members_, &Member::is_put),
        "an earlier backward pass failed while its gradients were being exchanged, so the ranks are out of step");
  exchange_.reset();
  return false;
}

/// Another reducer reads such a parameter's gradient too, and must not find it scaled or on its way.
bool Reducer::is_shared(const Member& member) const {
  const std::vector<Ref<Hook>>& hooks = leaf_of(member.tensor).settled.all();
  return hooks.size() > 1 && std::ranges::count_if(hooks, [](const Ref<Hook>& hook) {
                               const auto* ours = dynamic_cast<const ParameterHook*>(hook.get());
                               return ours != nullptr && ours->is_alive();
                             }) > 1;
}

void Reducer::divert_if_late(Member& member, Tensor& grad) {
  if (!member.is_put || !grad.defined() || exchange_->expired()) return;
  member.is_used = true;
  ++member.arrivals;
  autograd::add_to(member.late, std::exchange(grad, {}));
}

void Reducer::on_accumulated(Member& member) {
  member.is_used = true;
  if (is_armed_) begin_in_pass();
  if (!exchange_ || exchange_->expired()) return;
  if (++member.arrivals != member.expected || member.parcel < 0) return;
  put(member);
  --parcels_[member.parcel].awaited;
  send(false);
}

// In three stages, so that of two models in one pass, each has sent everything before either waits.
void Reducer::begin_in_pass() {
  if (is_exchanging()) return;
  autograd::at_end_of_pass([self = shared_from_this(), census = begin()] {
    self->send_rest(*census, false);
    autograd::at_end_of_pass([self, census] {
      self->receive(*census);
      autograd::at_end_of_pass([self, census] { self->finish(*census); });
    });
  });
}

std::shared_ptr<Reducer::Census> Reducer::begin() {
  if (is_plan_stale()) plan();
  for (Parcel& parcel : parcels_) parcel.awaited = 0;
  for (Member& member : members_) {
    member.arrivals = 0;
    if (member.parcel >= 0 && member.tensor.requires_grad() && member.expected > 0) ++parcels_[member.parcel].awaited;
  }
  auto census = std::make_shared<Census>(std::ssize(members_));
  exchange_ = census;
  is_armed_ = false;
  return census;
}

void Reducer::put(Member& member) {
  const GradMode no_grad(false);
  Parcel& parcel = parcels_[member.parcel];
  if (!std::exchange(parcel.is_open, true)) parcel.bucket.open();
  member.is_put = true;
  parcel.bucket.put(member.slot, bucket_store_averages_ ? 1 : scale_, !is_shared(member));
}

void Reducer::send(bool all) {
  const GradMode no_grad(false);
  for (; sent_ < parcels_.size() && (all || parcels_[sent_].awaited == 0); ++sent_) {
    Parcel& parcel = parcels_[sent_];
    for (const int64_t index : parcel.members) {
      if (!members_[index].is_put) put(members_[index]);
    }
    parcel.wait = bucket_store_->pushpull(text(kBucketKey, sent_), parcel.bucket.values().alias());
  }
}

void Reducer::send_rest(Census& census, bool is_standing_in) {
  send(true);
  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    if (!member.is_tracked) continue;
    const Tensor grad = grad_of(member.tensor);
    census.at(i, Census::HasGradient) = grad.defined();
    census.at(i, Census::IsUnused) = member.tensor.requires_grad() && !member.is_used && !is_standing_in;
    census.at(i, Census::IsLate) = member.late.defined();
    census.at(i, Census::IsDense) = grad.defined() && !has_sparse_rows(grad);
  }
  census.wait = store_->pushpull("census", census.counts);
}

void Reducer::receive(Census& census) {
  const GradMode no_grad(false);
  for (Parcel& parcel : parcels_) std::exchange(parcel.wait, {})();
  census.wait();
  for (size_t i = 0; i < members_.size(); ++i) {
    const Member& member = members_[i];
    if (member.parcel < 0 || census.at(i, Census::HasGradient) == 0) continue;
    parcels_[member.parcel].bucket.take(member.slot, !is_shared(member));
  }
}

void Reducer::finish(const Census& census) {
  const GradMode no_grad(false);
  unused_.clear();
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    if (census.at(i, Census::IsLate) > 0) {
      autograd::accumulate_grad(member.tensor, average_dense(member, std::exchange(member.late, {})));
    }
    if (member.has_sparse_gradient && census.at(i, Census::HasGradient) > 0) {
      const Tensor grad = grad_of(member.tensor);
      const bool is_dense = census.at(i, Census::IsDense) > 0;
      set_grad(member.tensor, is_dense ? average_dense(member, grad) : average_sparse(member, grad));
    }
    if (census.at(i, Census::IsUnused) > 0) unused_.push_back(static_cast<int64_t>(i));
    member.expected = options_.is_static ? member.arrivals : std::max<int64_t>(member.arrivals, 1);
    member.is_put = false;
  }
  for (Parcel& parcel : parcels_) parcel.is_open = false;
  sent_ = 0;
  exchange_.reset();
  has_exchanged_ = true;
}

Tensor Reducer::average_dense(const Member& member, const Tensor& grad) const {
  Tensor total = ops::zeros(member.sizes, member.tensor.dtype(), member.tensor.device());
  if (grad.defined()) ops::add.in_place(total, grad * scale_);
  store_->pushpull("gradient", total)();
  return total;
}

Tensor Reducer::average_sparse(const Member& member, const Tensor& grad) const {
  const Tensor& table = member.tensor;
  Dims no_rows = member.sizes;
  no_rows[0] = 0;
  ops::Entries own{.coordinates = Tensor::empty({1, 0}, DType::Int64, table.device()),
                   .values = Tensor::empty(no_rows, table.dtype(), table.device()),
                   .sizes = member.sizes};
  if (grad.defined()) own = ops::Entries::of(grad).coalesced();
  const Tensor rows = concatenate(*store_, "rows", ops::select(own.coordinates, 0, 0));
  const ops::Entries all{.coordinates = rows.alias({1, rows.numel()}, {rows.numel(), 1}, 0),
                         .values = concatenate(*store_, "row values", own.values * scale_),
                         .sizes = member.sizes};
  return all.coalesced().build(Sparsity::Coo);
}

}  // namespace rushlight::distributed
