#include "bindings/arguments.h"

#include <algorithm>

#include "api/by_name.h"
#include "bindings/descriptors.h"

namespace rushlight::python {
namespace {

constexpr int64_t kInlineIntegers = 24;

/// NumPy's names for parameters.
constexpr auto kKeywordAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"axis", "dim"},
    {"keepdims", "keepdim"},
    {"x", "input"},
    {"a", "input"},
    {"x1", "input"},
    {"x2", "other"},
});

/// The factories whose result a sparse tensor without entries can stand for.
constexpr auto kSparseFactories =
    std::to_array<std::string_view>({"zeros", "zeros_like", "new_zeros", "empty", "empty_like", "new_empty"});

std::string_view string_of(nb::handle object) {
  Py_ssize_t length = 0;
  const char* characters = PyUnicode_AsUTF8AndSize(object.ptr(), &length);
  if (characters == nullptr) throw nb::python_error();
  return {characters, static_cast<size_t>(length)};
}

[[gnu::noinline]] int64_t any_integer_of(nb::handle object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail<ErrorKind::Overflow>("the integer ", nb::str(object).c_str(), " does not fit in 64 bits");
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

int64_t integer_of(nb::handle object) {
#if PY_VERSION_HEX >= 0x030C0000
  const auto* number = reinterpret_cast<const PyLongObject*>(object.ptr());
  if (PyLong_CheckExact(object.ptr()) && PyUnstable_Long_IsCompact(number) != 0)
    return PyUnstable_Long_CompactValue(number);
#endif
  return any_integer_of(object);
}

/// As `integer_of`, but it also reaches the upper half of uint64.
Scalar wide_integer_of(nb::handle object) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0 && value != -1) return value;
  if (overflow > 0) {
    const uint64_t large = PyLong_AsUnsignedLongLong(owned(PyNumber_Index(object.ptr())).ptr());
    if (PyErr_Occurred() == nullptr) return large;
  }
  PyErr_Clear();
  return integer_of(object);
}

/// By the names of its classes, so that NumPy need not be imported.
std::optional<Category> numpy_scalar_category(nb::handle object) {
  for (const PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    const std::string_view name = type->tp_name;
    if (name == "numpy.floating") return Category::Floating;
    if (name == "numpy.complexfloating") return Category::Complex;
    if (name == "numpy.integer") return Category::Integer;
    if (name == "numpy.bool" || name == "numpy.bool_") return Category::Bool;
  }
  return std::nullopt;
}

/// A number, or a 0-d tensor whose gradient would not be lost.
std::optional<Scalar> as_scalar(nb::handle object) {
  if (!is_tensor(object)) return as_number(object);
  const Tensor& tensor = tensor_of(object);
  return tensor.dim() == 0 && !tensor.requires_grad() ? std::optional(tensor.item()) : std::nullopt;
}

bool is_list_or_tuple(nb::handle object) { return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr()); }

template <class T>
bool assign(Value& value, const std::optional<T>& parsed) {
  if (parsed) value = Value(*parsed);
  return parsed.has_value();
}

int64_t find_parameter(const Overload& overload, PyObject* keyword) {
  const auto same = std::ranges::find(overload.names, keyword);
  if (same != overload.names.end()) return same - overload.names.begin();
  const Schema& schema = overload.op->schema();
  const std::string_view name = string_of(keyword);
  if (const int index = schema.find(name); index >= 0) return index;
  const auto* alias = std::ranges::find(kKeywordAliases, name, [](const auto& entry) { return entry.first; });
  return alias != kKeywordAliases.end() ? schema.find(alias->second) : -1;
}

}  // namespace

Scalar complex_of(nb::handle object) {
  const Py_complex value = PyComplex_AsCComplex(object.ptr());
  if (value.real == -1.0 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return Scalar::complex(value.real, value.imag);
}

std::optional<Scalar> as_number(nb::handle object) {
  if (PyFloat_Check(object.ptr())) return Scalar(PyFloat_AS_DOUBLE(object.ptr()));
  if (PyBool_Check(object.ptr())) return Scalar(object.is(Py_True));
  if (PyLong_Check(object.ptr())) return wide_integer_of(object);
  const std::optional<Category> category =
      PyComplex_Check(object.ptr()) ? Category::Complex : numpy_scalar_category(object);
  if (!category) return std::nullopt;
  if (category == Category::Complex) return complex_of(object);
  if (category == Category::Floating) return as_number(owned(PyNumber_Float(object.ptr())));
  return category == Category::Bool ? Scalar(PyObject_IsTrue(object.ptr()) == 1) : wide_integer_of(object);
}

std::optional<int64_t> as_integer(nb::handle object) {
  if (PyLong_CheckExact(object.ptr())) return integer_of(object);
  if (is_tensor(object)) {
    const Tensor& tensor = tensor_of(object);
    return tensor.numel() == 1 && is_integer(tensor.dtype()) ? std::optional(tensor.item().to<int64_t>())
                                                             : std::nullopt;
  }
  if (PyBool_Check(object.ptr()) || PyIndex_Check(object.ptr()) == 0) return std::nullopt;
  const nb::object index = nb::steal(PyNumber_Index(object.ptr()));
  if (index.is_valid()) return integer_of(index);
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

Overload::Overload(const Op& record) : op(&record) {
  for (const Parameter& parameter : record.schema().parameters) {
    names.push_back(owned(PyUnicode_InternFromString(std::string(parameter.name).c_str())).release().ptr());
    if (!parameter.is_keyword_only) ++positional_count;
  }
  const std::vector<Parameter>& parameters = record.schema().parameters;
  if (record.has(Factory) && !parameters.empty() && parameters[0].type != ParameterType::Tensor)
    placement = record.schema().find("device");
}

bool Arguments::convert_integers(PyObject* const* items, int64_t count, Value& value) {
  int64_t* list = integers_.end();
  if (integers_.size() + count <= kInlineIntegers) {
    integers_.resize(integers_.size() + count);
  } else {
    list = long_lists_.emplace_front(count).data();
  }
  for (int64_t i = 0; i < count; ++i) {
    const std::optional<int64_t> integer = PyLong_CheckExact(items[i]) ? integer_of(items[i]) : as_integer(items[i]);
    if (!integer) return false;
    list[i] = *integer;
  }
  value = Ints(list, count);
  return true;
}

bool Arguments::convert_tensors(nb::handle sequence, bool allows_none, Value& value) {
  if (!is_list_or_tuple(sequence)) return false;
  Tensors& tensors = tensor_lists_.emplace_front();
  for (PyObject* item : std::span(PySequence_Fast_ITEMS(sequence.ptr()), PySequence_Fast_GET_SIZE(sequence.ptr()))) {
    if (!is_tensor(item) && !(allows_none && item == Py_None)) return false;
    tensors.push_back(item == Py_None ? Tensor() : tensor_of(item));
  }
  value = tensors;
  return true;
}

bool Arguments::convert(const Parameter& parameter, nb::handle object, Value& value) {
  if (object.is_none()) return parameter.is_optional;
  switch (parameter.type) {
    case ParameterType::Tensor:
    case ParameterType::Operand:
      if (is_tensor(object)) {
        value = tensor_of(object);
        return true;
      }
      return parameter.type == ParameterType::Operand && assign(value, as_number(object));
    case ParameterType::TensorList: return convert_tensors(object, false, value);
    case ParameterType::OptionalTensorList: return convert_tensors(object, true, value);
    case ParameterType::Scalar: return assign(value, as_scalar(object));
    case ParameterType::Int: return assign(value, as_integer(object));
    case ParameterType::Float: {
      const std::optional<Scalar> number = as_scalar(object);
      return number && !number->is_complex() && assign(value, std::optional(number->to<double>()));
    }
    case ParameterType::Bool: {
      const std::optional<Scalar> number = as_number(object);
      return number && number->category() == Category::Bool && assign(value, number);
    }
    case ParameterType::IntList: {
      if (!is_list_or_tuple(object)) return assign(value, as_integer(object));
      // A tuple, because an item's `__index__` could change a list.
      const nb::object items = owned(PySequence_Tuple(object.ptr()));
      return convert_integers(PySequence_Fast_ITEMS(items.ptr()), PyTuple_GET_SIZE(items.ptr()), value);
    }
    case ParameterType::String: return PyUnicode_Check(object.ptr()) && assign(value, std::optional(string_of(object)));
    case ParameterType::DType: return assign(value, as_dtype(object));
    case ParameterType::Device: return assign(value, as_device(object));
    case ParameterType::MemoryFormat: return assign(value, as_memory_format(object));
    case ParameterType::Generator: break;
  }
  Generator* generator = nullptr;
  return nb::try_cast(object, generator, false) && assign(value, std::optional(generator));
}

bool Arguments::match_extra(const Op& op, std::string_view keyword, nb::handle value) {
  if (keyword == "out" && !op.has(View | MethodOnly)) {
    if (!value.is_none()) out_ = value;
    return true;
  }
  if (!op.has(Factory)) return false;
  if (keyword == "layout") {
    if (value.is_none() || value.is(strided_layout())) return true;
    for (const Sparsity sparsity : {Sparsity::Coo, Sparsity::Csr}) {
      if (value.is(to_python(sparsity))) sparse_layout_ = sparsity;
    }
    check<ErrorKind::NotImplemented>(sparse_layout_ && std::ranges::count(kSparseFactories, op.name()) > 0,
                                     "cannot make the layout ", nb::str(value).c_str(),
                                     " directly. Use sparse_coo_tensor or to_sparse().");
    return true;
  }
  if (!value.is_none() && !PyBool_Check(value.ptr())) return false;
  if (keyword == "requires_grad") requires_grad_ = value.is(Py_True);
  if (keyword == "pin_memory") pins_memory_ = value.is(Py_True);
  return keyword == "requires_grad" || keyword == "pin_memory";
}

bool Arguments::match(const Overload& overload, const PythonCall& call, std::string* complaint) {
  const auto refuse = [&](const auto&... reason) {
    if (complaint != nullptr) *complaint = text(reason...);
    return false;
  };
  const std::vector<Parameter>& parameters = overload.op->schema().parameters;
  const int64_t last = overload.positional_count - 1;
  const bool is_spread = call.positional_count > overload.positional_count && last >= 0 && parameters[last].is_variadic;
  if (call.positional_count > overload.positional_count && !is_spread) {
    return refuse("takes at most ", overload.positional_count, " positional arguments, but got ",
                  call.positional_count);
  }

  const int64_t count = std::ssize(parameters);
  const int64_t by_position = std::min(call.positional_count, overload.positional_count);
  SmallVector<PyObject*, 12> by_name;
  if (call.keyword_count() > 0) by_name.resize(count, nullptr);
  for (int64_t i = 0; i < call.keyword_count(); ++i) {
    PyObject* keyword = PyTuple_GET_ITEM(call.keyword_names, i);
    PyObject* value = call.arguments[call.positional_count + i];
    const int64_t index = find_parameter(overload, keyword);
    if (index < 0) {
      if (match_extra(*overload.op, string_of(keyword), value)) continue;
      return refuse("got an unexpected keyword argument '", string_of(keyword), "'");
    }
    if (index < by_position || by_name[index] != nullptr)
      return refuse("got multiple values for the argument '", parameters[index].name, "'");
    by_name[index] = value;
  }

  integers_.clear();
  values_.clear();
  values_.resize(count);
  for (int64_t i = 0; i < count; ++i) {
    const Parameter& parameter = parameters[i];
    PyObject* given = i < by_position ? call.arguments[i] : by_name.empty() ? nullptr : by_name[i];
    if (given == nullptr) {
      if (!parameter.has_default()) return refuse("the required argument '", parameter.name, "' is missing");
      values_[i] = parameter.default_value;
    } else if (is_spread && i == last) {
      if (!convert_integers(call.arguments + last, call.positional_count - last, values_[i])) {
        return refuse("every value of '", parameter.name, "' must be an int");
      }
    } else if (parameter.type <= ParameterType::Operand && Py_TYPE(given) == tensor_type) {
      values_[i] = tensor_of(given);
    } else if (parameter.type == ParameterType::Int && PyLong_CheckExact(given)) {
      values_[i] = integer_of(given);
    } else if (!convert(parameter, given, values_[i])) {
      return refuse("the argument '", parameter.name, "' must be ", api::describe(parameter.type), ", not ",
                    is_list_or_tuple(given) ? "this " : "", class_name(given));
    }
  }
  if (overload.placement >= 0 && values_[overload.placement].is_none()) values_[overload.placement] = default_device();
  return true;
}

}  // namespace rushlight::python
