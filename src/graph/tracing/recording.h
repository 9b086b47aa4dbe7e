// One run of a program that is being traced.
#pragma once

#include "graph/trace.h"

namespace rushlight::graph {

/// What a program did that no graph can stand for.
class TraceError : public Error {
 public:
  TraceError(const Site& site, std::string_view problem);
};

struct Recording {
  /// Sizes are still plain numbers.
  Graph graph;
  Outcome outcome;
  bool is_random = false;
  /// For each call such as `nonzero`, whose result is as long as the values make it: that length, and where it was.
  Dims counts;
  std::vector<Site> counted_at;
};

/// Runs a program again and again, and notices if one run uses what an earlier one computed from its inputs.
class Recorder {
 public:
  enum class Work : uint8_t {
    All,
    /// What comes from the inputs has a shape and no memory. The rest is computed, since the program may keep it.
    ShapesOnly,
  };

  explicit Recorder(const TraceOptions& options) : options_(options) {}

  /// The program may write to `inputs`, which share no memory. Without values, the recording has the given `counts`.
  Recording run(Program program, const std::vector<NamedTensor>& inputs, Work work = Work::All, Ints counts = {});

 private:
  const TraceOptions& options_;
  std::vector<Ref<Storage>> leftovers_;
};

}  // namespace rushlight::graph
