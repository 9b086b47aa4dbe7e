// Matches a Python call against operators' signatures.
#pragma once

#include <forward_list>

#include "bindings/tensor.h"
#include "dispatch/op.h"

namespace rushlight::python {

/// A Python or NumPy number. Nothing for any other object, including a tensor.
std::optional<Scalar> as_number(nb::handle object);
/// Raises unless the object is a number, or has `__complex__`, `__float__` or `__index__`.
Scalar complex_of(nb::handle object);
/// An integer, or an object that can stand for one, such as a 0-d integer tensor. Bools cannot.
std::optional<int64_t> as_integer(nb::handle object);

/// The arguments of a vectorcall.
struct PythonCall {
  PyObject* const* arguments;
  int64_t positional_count;
  PyObject* keyword_names;  ///< a tuple, or null

  int64_t keyword_count() const { return keyword_names != nullptr ? PyTuple_GET_SIZE(keyword_names) : 0; }
};

/// A signature, with its names as Python strings.
struct Overload {
  explicit Overload(const Op& record);

  const Op* op;
  std::vector<PyObject*> names;
  int64_t positional_count = 0;
  int placement = -1;  ///< the parameter, if any, for which None means the default device
};

/// The arguments as values. They borrow from this object and from the Python call.
class Arguments {
 public:
  /// Whether the call fits the signature. If it does not, and `complaint` is given, that gets the reason.
  bool match(const Overload& overload, const PythonCall& call, std::string* complaint = nullptr);

  Args values() const { return values_; }
  /// Keywords that every operator, or every factory, takes beyond its signature.
  nb::handle out() const { return out_; }
  bool requires_grad() const { return requires_grad_; }
  bool pins_memory() const { return pins_memory_; }
  std::optional<Sparsity> sparse_layout() const { return sparse_layout_; }

 private:
  bool match_extra(const Op& op, std::string_view keyword, nb::handle value);
  bool convert(const Parameter& parameter, nb::handle object, Value& value);
  bool convert_integers(PyObject* const* items, int64_t count, Value& value);
  bool convert_tensors(nb::handle sequence, bool allows_none, Value& value);

  Values values_;
  SmallVector<int64_t, 24> integers_;  // never outgrows its inline room, so lists can point into it
  std::forward_list<Dims> long_lists_;
  std::forward_list<Tensors> tensor_lists_;
  nb::handle out_;
  bool requires_grad_ = false;
  bool pins_memory_ = false;
  std::optional<Sparsity> sparse_layout_;
};

}  // namespace rushlight::python
