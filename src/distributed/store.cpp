#include "distributed/store.h"

#include <numeric>

#include "distributed/process_group.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/views.h"

namespace rushlight::distributed {
namespace {

class LocalStore final : public Store {
 public:
  int64_t rank() const override { return 0; }
  int64_t size() const override { return 1; }
  void broadcast(std::string_view /*key*/, const Tensor& /*value*/, int64_t /*root*/) override {}
  Pending pushpull(std::string_view /*key*/, const Tensor& /*value*/) override {
    return [] {};
  }
};

class GroupStore final : public Store {
 public:
  explicit GroupStore(std::shared_ptr<ProcessGroup> group) : group_(std::move(group)) {}

  int64_t rank() const override { return group_->rank(); }
  int64_t size() const override { return group_->size(); }
  void broadcast(std::string_view /*key*/, const Tensor& value, int64_t root) override {
    group_->broadcast(value, static_cast<int>(root))->wait();
  }
  Pending pushpull(std::string_view /*key*/, const Tensor& value) override {
    return [work = group_->all_reduce(value, ReduceOp::Sum)] { work->wait(); };
  }

 private:
  std::shared_ptr<ProcessGroup> group_;
};

class CompressingStore final : public Store {
 public:
  CompressingStore(std::shared_ptr<Store> inner, DType dtype) : inner_(std::move(inner)), dtype_(dtype) {}

  int64_t rank() const override { return inner_->rank(); }
  int64_t size() const override { return inner_->size(); }
  void broadcast(std::string_view key, const Tensor& value, int64_t root) override {
    inner_->broadcast(key, value, root);
  }
  Pending pushpull(std::string_view key, const Tensor& value) override {
    if (value.dtype() != DType::Float32 && value.dtype() != DType::Float64) return inner_->pushpull(key, value);
    const Tensor narrow = ops::to_dtype(value, dtype_);
    return [value, narrow, wait = inner_->pushpull(key, narrow)] {
      wait();
      ops::copy.in_place(value, narrow);
    };
  }

 private:
  std::shared_ptr<Store> inner_;
  DType dtype_;
};

}  // namespace

std::shared_ptr<Store> local_store() { return std::make_shared<LocalStore>(); }

std::shared_ptr<Store> group_store(std::shared_ptr<ProcessGroup> group) {
  return std::make_shared<GroupStore>(std::move(group));
}

std::shared_ptr<Store> compressing_store(std::shared_ptr<Store> inner, DType dtype) {
  check<ErrorKind::Value>(dtype == DType::Float16 || dtype == DType::BFloat16,
                          "values can be compressed to float16 or bfloat16, but not to ", dtype);
  return std::make_shared<CompressingStore>(std::move(inner), dtype);
}

// Each rank fills its own rows of zeros, and the sum has them all, so a store needs no third operation.
Tensor concatenate(Store& store, std::string_view key, const Tensor& value) {
  const Tensor counts = ops::zeros(Ints{store.size()}, DType::Int64, Device());
  counts.data<int64_t>()[store.rank()] = value.size(0);
  store.pushpull(text(key, ".counts"), counts)();
  const int64_t* count = counts.data<int64_t>();
  Dims sizes(value.sizes());
  sizes[0] = std::reduce(count, count + store.size());
  Tensor joined = ops::zeros(sizes, value.dtype(), value.device());
  ops::copy.in_place(ops::narrow(joined, 0, std::reduce(count, count + store.rank()), value.size(0)), value);
  store.pushpull(key, joined)();
  return joined;
}

}  // namespace rushlight::distributed
