// Computing ahead of time what depends on weights alone.
#pragma once

#include <mutex>
#include <unordered_map>

#include "graph/execution.h"

namespace rushlight::graph {

/// Connected steps that read only weights, as a graph of their own.
struct Fold {
  Schedule schedule;
  Key key;                  ///< the same for the same steps in any plan
  std::vector<Id> inputs;   ///< in the graph that it was cut from
  std::vector<Id> outputs;  ///< likewise
};

/// Removes such steps from an optimised graph, whose inputs their outputs become.
std::vector<Fold> cut_out_folds(Graph& graph);

/// The values of folds, which all the plans of a function share.
class Constants {
 public:
  /// Sets the fold's outputs among `values`, computing them unless its inputs are unchanged since the last time.
  void provide(const Fold& fold, std::vector<Tensor>& values);
  /// Counts one call of the function, and drops the values that recent calls have not used.
  void grow_older();
  void clear();

 private:
  struct Entry {
    std::vector<uint64_t> stamps;
    std::vector<Tensor> values;
    int64_t last_used = 0;
  };
  struct Hash {
    size_t operator()(const Key& key) const;
  };

  std::mutex mutex_;
  std::unordered_map<Key, Entry, Hash> entries_;
  int64_t calls_ = 0;
};

}  // namespace rushlight::graph
