#pragma once

#include <algorithm>
#include <map>

#include "core/function_ref.h"
#include "core/small_vector.h"
#include "cuda/runtime/graph.h"

namespace rushlight::cuda {

/// What a library has worked out for each problem. It is bounded, as shapes may change without end.
template <class Plan>
class PlanCache {
 public:
  using Key = SmallVector<int64_t, 32>;

  /// The reference lasts until the next call.
  Plan& find(const Key& key, FunctionRef<Plan()> make) {
    auto found = plans_.find(key);
    if (found == plans_.end()) {
      if (plans_.size() >= kCapacity)
        std::erase_if(plans_, [&](const auto& entry) {
          return !entry.second.is_in_a_graph && entry.second.used + kCapacity / 2 < clock_;
        });
      found = plans_.emplace(key, Cached{make(), 0}).first;
    }
    found->second.used = ++clock_;
    if (Graph::being_captured()) found->second.is_in_a_graph = true;
    return found->second.plan;
  }

 private:
  static constexpr size_t kCapacity = 4096;

  struct Cached {
    Plan plan;
    uint64_t used;
    bool is_in_a_graph = false;  ///< then it stays, as it may own the code of a kernel that replays launch
  };
  struct Before {
    bool operator()(const Key& a, const Key& b) const { return std::ranges::lexicographical_compare(a, b); }
  };

  std::map<Key, Cached, Before> plans_;
  uint64_t clock_ = 0;
};

}  // namespace rushlight::cuda
