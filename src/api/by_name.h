// Calling operators by name, for the C and C++ APIs.
#pragma once

#include <string>

#include "dispatch/op.h"

namespace rushlight::api {

/// An empty name makes it a positional argument. Those come first.
struct NamedValue {
  std::string_view name;
  Value value;
};

/// Calls the first overload that the arguments fit. `name` is an operator's, or one of its aliases, with an underscore
/// after it for the in-place form, which returns its first argument. Names that start with one are internal.
///
/// A string may stand for a device or a memory format. As in Python, `out` and a factory's `requires_grad` are taken
/// beyond the signature. A name may mean two things, as `where` does: a function's records are tried first, and
/// `as_method` leaves out those that are only functions.
Tensors call_by_name(std::string_view name, List<NamedValue> arguments, bool as_method = false);

/// One overload of a name that can be called.
struct NamedOverload {
  std::string name;
  std::string signature;
  const Op* op;
  bool is_in_place;
};

/// The list only grows, and its entries never move.
int64_t overload_count();
const NamedOverload& overload_at(int64_t index);

/// What a parameter takes, for a message: "an int".
const char* describe(ParameterType type);

/// As `call_out`, where the output also says which dtype to make if the arguments leave that open.
void call_into(const Op& op, Args args, TensorList outs);

}  // namespace rushlight::api
