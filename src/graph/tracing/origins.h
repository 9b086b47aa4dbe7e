// What the values in each storage depend on while a program is traced, and who reads them.
#pragma once

#include <unordered_map>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace rushlight::graph {

enum Origin : uint8_t { FromInputs = 1U, FromChance = 2U, FromWeights = 4U };

struct Memory {
  Ref<Storage> storage;
  /// Of the values now. None for what depends on sizes and constants alone.
  uint8_t origins = 0;
  /// Those that see it, oldest first.
  std::vector<Id> variables{};
  /// Whether it was there before the program ran, or was made without operators.
  bool is_given = false;
  bool is_weight = false;
  bool is_written = false;
  bool may_need_gradient = false;
};

/// Holds each storage until nobody else does, so that no other can take its address.
class Origins {
 public:
  class Listener {
   public:
    /// Something on this thread, a kernel or not, uses memory that has origins.
    virtual void on_use(Memory& memory) = 0;

   protected:
    Listener() = default;
    ~Listener() = default;
  };

  explicit Origins(Listener& listener);
  Origins(const Origins&) = delete;
  Origins& operator=(const Origins&) = delete;
  ~Origins();

  /// Null if the storage is new.
  Memory* find(const Tensor& tensor);
  Memory& of(const Tensor& tensor);
  uint8_t in(Args args);
  void add(const Tensor& tensor, uint8_t origins);
  /// Forgets the storages that only this holds.
  void sweep();
  void for_each(FunctionRef<void(Memory&)> visit);

 private:
  class Watch;
  struct Entry {
    Memory memory;
    Watch* watch = nullptr;
  };

  static void stop_watching(Entry& entry);

  Listener& listener_;
  Origins* outer_;
  std::unordered_map<const Storage*, Entry> entries_;
  std::vector<const Storage*> temporaries_;
};

}  // namespace rushlight::graph
