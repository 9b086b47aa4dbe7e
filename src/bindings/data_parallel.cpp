// Stores and the reducer, for rushlight.kvstore and DistributedDataParallel.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/c/stores.h"
#include "bindings/casters.h"
#include "distributed/batch_norm.h"
#include "distributed/process_group.h"
#include "distributed/reducer.h"
#include "ops/creation.h"

namespace rushlight::python {
namespace {

using distributed::NamedTensor;
using distributed::Pending;
using distributed::Reducer;
using distributed::Store;

using Held = std::shared_ptr<PyObject>;
using Entries = std::vector<std::tuple<std::string, Tensor, bool>>;

Held hold(nb::object object) { return {object.release().ptr(), release_anywhere}; }

/// `work` is None if it is done already, and otherwise has `wait`.
Pending pending(nb::object work) {
  if (work.is_none()) return [] {};
  check<ErrorKind::Type>(nb::hasattr(work, "wait"),
                         "a store must return None, or something with a method wait, but returned ", class_name(work));
  return [held = hold(std::move(work))] { nb::handle(held.get()).attr("wait")(); };
}

/// A user's subclass of `KVStoreBase`.
class PythonStore final : public Store {
 public:
  explicit PythonStore(const nb::object& store)
      : store_(hold(store)),
        rank_(nb::cast<int64_t>(store.attr("rank"))),
        size_(nb::cast<int64_t>(store.attr("num_workers"))) {
    check<ErrorKind::Value>(rank_ >= 0 && rank_ < size_, "a store with ", size_, " workers cannot have rank ", rank_);
  }

  int64_t rank() const override { return rank_; }
  int64_t size() const override { return size_; }

  void broadcast(std::string_view key, const Tensor& value, int64_t root) override {
    if (root == 0) {
      pending(nb::handle(store_.get()).attr("broadcast")(key, value, value))();
      return;
    }
    // Python's interface broadcasts only from the first rank.
    if (rank_ != root) ops::zero.in_place(value);
    pushpull(key, value)();
  }
  Pending pushpull(std::string_view key, const Tensor& value) override {
    return pending(nb::handle(store_.get()).attr("pushpull")(key, value, value));
  }

 private:
  Held store_;
  int64_t rank_;
  int64_t size_;
};

/// Passes each bucket of the reducer that owns it to `send(index, is_last, values, parameters)`.
class HookStore final : public Store {
 public:
  HookStore(const Reducer& reducer, std::shared_ptr<Store> inner, nb::callable send)
      : reducer_(&reducer), inner_(std::move(inner)), send_(hold(std::move(send))) {}

  int64_t rank() const override { return inner_->rank(); }
  int64_t size() const override { return inner_->size(); }
  void broadcast(std::string_view key, const Tensor& value, int64_t root) override {
    inner_->broadcast(key, value, root);
  }
  Pending pushpull(std::string_view key, const Tensor& value) override {
    const int64_t index = std::stoll(std::string(key.substr(distributed::kBucketKey.size())));
    const bool is_last = index + 1 == reducer_->bucket_count();
    return pending(nb::handle(send_.get())(index, is_last, value, to_python(reducer_->parameters_in(index))));
  }

 private:
  const Reducer* reducer_;
  std::shared_ptr<Store> inner_;
  Held send_;
};

Tensor checked_value(const Tensor& value) {
  api::check_store_value(value);
  return value;
}

TensorList listed(const std::vector<Tensor>& tensors) { return {tensors.data(), std::ssize(tensors)}; }

std::vector<NamedTensor> named(const Entries& entries) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(entries.size());
  for (const auto& [name, tensor, has_sparse_gradient] : entries)
    tensors.push_back({name, tensor, has_sparse_gradient});
  return tensors;
}

struct Exchange {
  Pending wait;
};

void bind_stores(nb::module_& module) {
  nb::class_<Exchange>(module, "_Exchange").def("wait", [](Exchange& self) {
    if (self.wait) std::exchange(self.wait, {})();
  });
  nb::class_<Store>(module, "_KVStore")
      .def_static("local", distributed::local_store)
      .def_static("outside_names", api::store_names)
      .def_static("outside", api::create_store)
      .def_static("of_group", distributed::group_store)
      .def_static(
          "of_python",
          [](const nb::object& store) -> std::shared_ptr<Store> { return std::make_shared<PythonStore>(store); })
      .def("compressing", distributed::compressing_store)
      .def_prop_ro("rank", &Store::rank)
      .def_prop_ro("size", &Store::size)
      .def("broadcast",
           [](Store& self, std::string_view key, const Tensor& value) { self.broadcast(key, checked_value(value), 0); })
      .def("pushpull", [](Store& self, std::string_view key,
                          const Tensor& value) { return Exchange{self.pushpull(key, checked_value(value))}; })
      .def("gather_bytes",
           [](Store& self, const nb::bytes& bytes) {
             std::vector<nb::bytes> gathered;
             for (const std::string& part : distributed::gather_bytes(self, {bytes.c_str(), bytes.size()})) {
               gathered.emplace_back(part.data(), part.size());
             }
             return gathered;
           })
      .def("replicate", [](Store& self, const std::vector<Tensor>& tensors,
                           int64_t root) { distributed::replicate(self, listed(tensors), root); })
      .def("check_replicas_match",
           [](Store& self, const Entries& entries) { distributed::check_replicas_match(self, named(entries)); });
}

void bind_reducer(nb::module_& module) {
  nb::class_<Reducer>(module, "_Reducer")
      .def_static("create",
                  [](std::shared_ptr<Store> store, const Entries& parameters, std::vector<int64_t> bucket_bytes) {
                    return std::make_shared<Reducer>(std::move(store), named(parameters), std::move(bucket_bytes));
                  })
      .def("before_forward",
           [](Reducer& self, bool averages, bool allows_unused, bool is_static) {
             self.before_forward({.averages = averages, .allows_unused = allows_unused, .is_static = is_static});
           })
      .def("watch", [](Reducer& self, const std::vector<Tensor>& outputs) { self.watch(listed(outputs)); })
      .def("stand_in", &Reducer::stand_in)
      .def("set_divisor", &Reducer::set_divisor)
      .def("send_buckets_through",
           [](Reducer& self, std::shared_ptr<Store> store) { self.send_buckets_through(std::move(store), false); })
      .def("send_buckets_to_hook", [](Reducer& self, std::shared_ptr<Store> inner, nb::callable send) {
        self.send_buckets_through(std::make_shared<HookStore>(self, std::move(inner), std::move(send)), true);
      });
}

const Part part([](nb::module_& module) {
  bind_stores(module);
  bind_reducer(module);
  module.def("_synchronized_batch_norm", distributed::synchronized_batch_norm, nb::arg("group"), nb::arg("input"),
             nb::arg("running_mean").none(), nb::arg("running_var").none(), nb::arg("weight").none(),
             nb::arg("bias").none(), nb::arg("momentum"), nb::arg("eps"));
});

}  // namespace
}  // namespace rushlight::python
