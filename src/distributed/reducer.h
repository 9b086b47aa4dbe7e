// Averages a model's gradients over the ranks, while the backward pass still runs.
//
// Buckets leave in one fixed order, each as soon as its gradients and the buckets before it are ready, and the rest
// when the pass ends. So every rank sends the same messages whichever parameters its own pass reached. A last message
// then tells all ranks what was missing, late or sparse anywhere, and they act on that together.
#pragma once

#include "distributed/bucket.h"
#include "distributed/replicas.h"

namespace rushlight::distributed {

/// A bucket's key in the store is this and then its number.
inline constexpr std::string_view kBucketKey = "bucket.";

/// How the backward pass after a forward pass is treated.
struct StepOptions {
  /// Otherwise its gradients only add up on this rank, until a later pass averages them.
  bool averages = true;
  /// Whether a parameter may go without a gradient.
  bool allows_unused = false;
  /// Whether a parameter that got no gradient in one pass is unlikely to in the next, so that its bucket need not wait.
  bool is_static = false;
};

class Reducer : public std::enable_shared_from_this<Reducer> {
 public:
  /// All ranks make theirs together, of parameters that `check_replicas_match`. Frozen ones may be thawed later.
  /// The first bucket to leave is full at the first of `bucket_bytes`, and so on; the last serves all that remain.
  Reducer(std::shared_ptr<Store> store, const std::vector<NamedTensor>& parameters, std::vector<int64_t> bucket_bytes);

  /// Raises, on every rank, if parameters went unused that may not.
  void before_forward(StepOptions options);
  /// Has any pass that goes through one of these tensors average too.
  void watch(TensorList outputs);
  /// For a rank that has run out of data: adds zeros to the others' pass, and gets their average. Call it after
  /// `before_forward`.
  void stand_in();

  /// Sends the buckets through another store. One that `averages` divides by itself,
  /// and may look into a bucket, so it gets the gradients unscaled and in row-major order.
  void send_buckets_through(std::shared_ptr<Store> store, bool averages);
  /// What the sum is divided by. At first it is the number of ranks.
  void set_divisor(int64_t divisor) { scale_ = 1 / static_cast<double>(divisor); }

  int64_t bucket_count() const { return std::ssize(parcels_); }
  /// In the order of their slots.
  Tensors parameters_in(int64_t bucket) const;

 private:
  class ParameterHook;
  class OutputHook;
  struct Census;

  struct Member : NamedTensor {
    Dims sizes{};
    ElementOrder order{};
    bool is_tracked = false;  ///< it has required gradients at some time, and so has our hooks
    bool is_used = false;     ///< since the forward pass that followed the last exchange
    int64_t parcel = -1;
    int64_t slot = -1;
    int64_t expected = 1;  ///< how many gradients a pass brings it: more than one if passes are nested

    // Of the exchange under way.
    int64_t arrivals = 0;
    bool is_put = false;
    Tensor late{};  ///< what arrived after that
  };
  struct Parcel {
    Bucket bucket;
    std::vector<int64_t> members{};

    // Of the exchange under way.
    int64_t awaited = 0;
    bool is_open = false;
    Pending wait{};
  };

  void plan();
  void track(int64_t index);
  bool is_plan_stale() const;
  bool is_exchanging();
  bool is_shared(const Member& member) const;

  void divert_if_late(Member& member, Tensor& grad);
  void on_accumulated(Member& member);
  void begin_in_pass();

  std::shared_ptr<Census> begin();
  void put(Member& member);
  void send(bool all);
  void send_rest(Census& census, bool is_standing_in);
  void receive(Census& census);
  void finish(const Census& census);
  Tensor average_dense(const Member& member, const Tensor& grad) const;
  Tensor average_sparse(const Member& member, const Tensor& grad) const;

  std::shared_ptr<Store> store_;
  std::shared_ptr<Store> bucket_store_;
  bool bucket_store_averages_ = false;
  std::vector<int64_t> bucket_bytes_;
  StepOptions options_;
  double scale_ = 1;
  std::vector<Member> members_;
  std::vector<Parcel> parcels_;

  bool is_armed_ = false;
  bool has_exchanged_ = false;
  std::vector<int64_t> unused_;
  /// Set from `begin` to `finish`. What is left to do owns the census, so this expires if the pass fails.
  std::optional<std::weak_ptr<Census>> exchange_;
  size_t sent_ = 0;
};

}  // namespace rushlight::distributed
