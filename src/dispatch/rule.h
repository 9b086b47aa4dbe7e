#pragma once

#include <utility>

#include "dispatch/value.h"

namespace rushlight {

/// A function of an operator's arguments, written with ordinary C++ parameters: a captureless lambda or a function.
///
/// Its parameters are those of the signature, in order, and trailing ones may be left out; a single `Args` takes them
/// all. If there is a `Context`, it comes first, as itself or as any type that it converts to. The function returns
/// nothing, a `Tensor` or `Tensors`.
template <class... Context>
class Rule {
 public:
  Rule() = default;
  template <class F>
    requires requires(F f) { +f; }
  Rule(F function) {
    bind(+function);
  }

  /// A rule that calls `object(context..., args)`, for an operator that is made at run time. `object` must outlive it.
  template <class Object>
  static Rule calling(Object& object) {
    Rule rule;
    rule.function_ = &object;
    rule.invoke_ = [](Erased erased, const Context&... context, Args args) -> Tensors {
      return (*static_cast<Object*>(erased))(context..., args);
    };
    return rule;
  }

  explicit operator bool() const { return function_ != nullptr; }
  Tensors operator()(const Context&... context, Args args) const { return invoke_(function_, context..., args); }

 private:
  using Erased = void*;

  template <class Parameter>
  static decltype(auto) unbox(Args args, size_t index) {
    if constexpr (std::is_same_v<Parameter, Args>)
      return Args(args);
    else
      return args[static_cast<int64_t>(index)].template as<std::remove_cvref_t<Parameter>>();
  }

  template <class Result, class... Parameters, class... Given>
  static Tensors collect(Result (*function)(Parameters...), Given&&... given) {
    if constexpr (std::is_same_v<Result, Tensors>) {
      return function(std::forward<Given>(given)...);
    } else {
      Tensors results;
      if constexpr (std::is_void_v<Result>)
        function(std::forward<Given>(given)...);
      else
        results.push_back(function(std::forward<Given>(given)...));
      return results;
    }
  }

  template <class Function, class... Parameters>
  static Tensors invoke(Erased function, const Context&... context, Args args) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return collect(reinterpret_cast<Function>(function), context..., unbox<Parameters>(args, Index)...);
    }(std::index_sequence_for<Parameters...>());
  }

  template <class Result, class... Parameters>
    requires(sizeof...(Context) == 0)
  void bind(Result (*function)(Parameters...)) {
    function_ = reinterpret_cast<Erased>(function);
    invoke_ = invoke<decltype(function), Parameters...>;
  }
  template <class Result, class First, class... Parameters>
    requires(sizeof...(Context) == 1)
  void bind(Result (*function)(First, Parameters...)) {
    function_ = reinterpret_cast<Erased>(function);
    invoke_ = invoke<decltype(function), Parameters...>;
  }

  Erased function_ = nullptr;
  Tensors (*invoke_)(Erased, const Context&..., Args) = nullptr;
};

}  // namespace rushlight
