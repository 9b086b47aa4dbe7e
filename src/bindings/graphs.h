// `_C._Graph` is a `graph::Graph`, so any part may take or return one.
#pragma once

#include "graph/trace.h"

namespace rushlight::python {

/// `_C._Keeps`: which composites a trace keeps whole.
struct Keeps {
  std::function<bool(const Op&, Args)> test;
};

}  // namespace rushlight::python
