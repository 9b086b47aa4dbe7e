#include "api/c/stores.h"

#include <map>
#include <mutex>

#include "api/c/boundary.h"
#include "core/host.h"
#include "dispatch/sparse.h"
#include "dispatch/writes.h"

struct rl_store {
  std::shared_ptr<rushlight::distributed::Store> store;
};

namespace rushlight::api {
namespace {

struct Registry {
  static Registry& get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  std::mutex mutex;
  std::map<std::string, rl_store_kind, std::less<>> kinds;
};

rl_tensor* borrowed_handle(const Tensor& tensor) { return reinterpret_cast<rl_tensor*>(tensor.impl()); }

/// What a kind's `create` made. Exchanges share it, so that it outlasts them.
class Connection {
 public:
  Connection(std::string_view name, const rl_store_kind& functions, const std::string& options)
      : kind(functions), name_(name) {
    run("create", [&] { return kind.create(kind.context, options.c_str(), &state, &rank, &size); });
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() {
    if (kind.destroy != nullptr) kind.destroy(state);
  }

  /// Without the host's lock, as the function may wait for other ranks.
  void run(const char* function, FunctionRef<rl_status()> body) const {
    const std::string what = text(function, " of the store '", name_, "'");
    const HostUnlocked unlocked;
    c::call_outside(what, body);
  }

  const rl_store_kind kind;
  void* state = nullptr;
  int64_t rank = -1;
  int64_t size = 0;

 private:
  std::string name_;
};

/// A `pushpull`. If an error elsewhere means that nobody waits for it, its end does, before the value's memory can go.
class Exchange {
 public:
  Exchange(std::shared_ptr<Connection> connection, const std::string& key, Tensor value)
      : connection_(std::move(connection)), value_(std::move(value)) {
    const Connection& outside = *connection_;
    outside.run("pushpull",
                [&] { return outside.kind.pushpull(outside.state, key.c_str(), borrowed_handle(value_), &ticket_); });
    check(ticket_ == nullptr || outside.kind.wait != nullptr, "the store gave a ticket, but has no function wait");
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    if (ticket_ == nullptr) return;
    const HostUnlocked unlocked;
    connection_->kind.wait(connection_->state, ticket_);
  }

  void wait() {
    if (void* ticket = std::exchange(ticket_, nullptr))
      connection_->run("wait", [&] { return connection_->kind.wait(connection_->state, ticket); });
  }

 private:
  std::shared_ptr<Connection> connection_;
  Tensor value_;
  void* ticket_ = nullptr;
};

/// Does all that needs the host's lock before outside code writes to the value.
Tensor hand_over(const Tensor& value) {
  check_store_value(value);
  announce_write(value);
  value.storage().settle();
  return value.alias();
}

class OutsideStore final : public distributed::Store {
 public:
  explicit OutsideStore(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {
    check<ErrorKind::Value>(connection_->rank >= 0 && connection_->rank < connection_->size, "a store with ",
                            connection_->size, " workers cannot have rank ", connection_->rank);
  }

  int64_t rank() const override { return connection_->rank; }
  int64_t size() const override { return connection_->size; }
  void broadcast(std::string_view key, const Tensor& value, int64_t root) override {
    const Tensor given = hand_over(value);
    connection_->run("broadcast", [&] {
      return connection_->kind.broadcast(connection_->state, std::string(key).c_str(), borrowed_handle(given), root);
    });
  }
  distributed::Pending pushpull(std::string_view key, const Tensor& value) override {
    return
        [exchange = std::make_shared<Exchange>(connection_, std::string(key), hand_over(value))] { exchange->wait(); };
  }

 private:
  std::shared_ptr<Connection> connection_;
};

void register_store(std::string_view name, const rl_store_kind& kind) {
  check<ErrorKind::Value>(
      !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos,
      "a store's name needs lower-case letters, digits and underscores, but got '", name, "'");
  check<ErrorKind::Value>(name != "local" && name != "mpi", "the name '", name, "' belongs to a built-in store");
  check<ErrorKind::Value>(kind.struct_size == sizeof(rl_store_kind), "struct_size should be ", sizeof(rl_store_kind),
                          ", but is ", kind.struct_size);
  check<ErrorKind::Value>(kind.create != nullptr && kind.broadcast != nullptr && kind.pushpull != nullptr,
                          "a store needs the functions create, broadcast and pushpull");
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  check<ErrorKind::Value>(registry.kinds.emplace(name, kind).second, "there is a store named '", name, "' already");
}

rl_store_kind kind_named(std::string_view name) {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  if (const auto found = registry.kinds.find(name); found != registry.kinds.end()) return found->second;
  std::string known = "'local'";
  for (const auto& entry : registry.kinds) known += text(", '", entry.first, "'");
  fail<ErrorKind::Value>("there is no store named '", name, "', only ", known);
}

}  // namespace

std::vector<std::string> store_names() {
  Registry& registry = Registry::get();
  const std::lock_guard lock(registry.mutex);
  std::vector<std::string> names;
  for (const auto& entry : registry.kinds) names.push_back(entry.first);
  return names;
}

std::shared_ptr<distributed::Store> create_store(std::string_view name, const std::string& options) {
  if (name != "local")
    return std::make_shared<OutsideStore>(std::make_shared<Connection>(name, kind_named(name), options));
  check<ErrorKind::Value>(options.empty(), "the store 'local' has no options, but got '", options, "'");
  return distributed::local_store();
}

void check_store_value(const Tensor& value) {
  check_is_strided(value, "a store");
  check(value.is_contiguous() && !value.requires_grad(), "a store needs a contiguous tensor without a history");
}

}  // namespace rushlight::api

using namespace rushlight;
using namespace rushlight::api;
using namespace rushlight::api::c;

rl_status rl_store_register(const char* name, const rl_store_kind* kind) {
  return guarded(__func__, [&] { api::register_store(required_text(name, "name"), required(kind, "kind")); });
}

rl_status rl_store_create(const char* name, const char* options, rl_store** store) {
  return guarded(__func__, [&] {
    rl_store*& out = required(store, "store");
    out = new rl_store{api::create_store(required_text(name, "name"), options != nullptr ? options : "")};
  });
}

void rl_store_release(rl_store* store) { delete store; }

rl_status rl_store_place(rl_store* store, int64_t* rank, int64_t* size) {
  return guarded(__func__, [&] {
    const distributed::Store& self = *required(store, "store").store;
    std::tie(required(rank, "rank"), required(size, "size")) = std::pair(self.rank(), self.size());
  });
}

rl_status rl_store_broadcast(rl_store* store, const char* key, rl_tensor* value, int64_t root) {
  return guarded(__func__, [&] {
    distributed::Store& self = *required(store, "store").store;
    const Tensor tensor = required_tensor(value, "value");
    api::check_store_value(tensor);
    check<ErrorKind::Value>(root >= 0 && root < self.size(), "a store with ", self.size(), " workers has no rank ",
                            root);
    self.broadcast(required_text(key, "key"), tensor, root);
  });
}

rl_status rl_store_pushpull(rl_store* store, const char* key, rl_tensor* value) {
  return guarded(__func__, [&] {
    const Tensor tensor = required_tensor(value, "value");
    api::check_store_value(tensor);
    required(store, "store").store->pushpull(required_text(key, "key"), tensor)();
  });
}
