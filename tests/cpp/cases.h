// A case maps named tensors to named tensors, which test_cpp_api.py compares with PyTorch's. It may also check by
// itself.
#pragma once

#include <rushlight/rushlight.h>

#include <source_location>

namespace cases {

using namespace rushlight;
using Tensors = std::vector<Tensor>;

/// Defining one registers it.
struct Case {
  using Body = StateDict (*)(const StateDict& given);
  Case(const char* name, Body body);
};

void expect(bool ok, std::source_location place = std::source_location::current());
/// Expects `body` to throw an `Error` of this kind, whose message has these words.
void expect_error(ErrorKind kind, std::string_view words, const std::function<void()>& body,
                  std::source_location place = std::source_location::current());

}  // namespace cases
