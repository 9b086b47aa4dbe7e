// Running code with its kernels put off, so that they can be optimised together.
#pragma once

#include <list>

#include "core/function_ref.h"
#include "dispatch/node.h"
#include "graph/plan.h"

namespace rushlight::graph {

/// The plans that one function has needed. Several threads may use it at once. Make it with `make_ref`.
class Compiled final : public BackwardScope {
 public:
  struct Entry {
    Key key;
    std::shared_ptr<const Plan> plan;
    bool is_backward;
    int64_t number;  ///< counts from 0 in the order of compiling
    int64_t runs;
  };

  /// With `must_be_whole`, it is an error for the function to read a value that it has computed.
  explicit Compiled(bool must_be_whole = false) : must_be_whole_(must_be_whole) {}

  /// Runs `function`, and by the time that this returns, all of its kernels. Within another such call, it joins that.
  void run(FunctionRef<void()> function);
  void run_backward(FunctionRef<void()> rest_of_pass) override;

  bool must_be_whole() const { return must_be_whole_; }
  /// Compiles the lowered graph, unless it has met its like.
  std::shared_ptr<const Plan> plan_for(const Graph& graph, const std::vector<bool>& is_private, bool is_backward);
  Constants& constants() { return constants_; }
  /// The most recently used first.
  std::list<Entry> entries() const;
  void clear();

 private:
  bool must_be_whole_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;
  int64_t compiled_ = 0;
  size_t kept_steps_ = 0;
  Constants constants_;
};

/// Runs all that this thread has put off, and then `function` with nothing put off.
void run_eagerly(FunctionRef<void()> function);

}  // namespace rushlight::graph
