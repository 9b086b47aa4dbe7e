#pragma once

#include <utility>

namespace rushlight {

template <class Signature>
class FunctionRef;

/// A borrowed callable, for passing a lambda to code that is compiled once.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <class F>
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* f, Parameters... arguments) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Parameters>(arguments)...);
        }) {}

  Result operator()(Parameters... arguments) const {
    return invoke_(callable_, std::forward<Parameters>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Parameters...);
};

}  // namespace rushlight
