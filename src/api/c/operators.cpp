#include <forward_list>

#include "api/by_name.h"
#include "api/c/boundary.h"

using namespace rushlight;
using namespace rushlight::api;
using namespace rushlight::api::c;

namespace {

/// C's arguments as values, which borrow from this object and from the caller.
class Arguments {
 public:
  explicit Arguments(List<rl_argument> arguments) {
    // Values point into it, so it must not grow later.
    tensors_.reserve(arguments.size());
    for (const rl_argument& argument : arguments) {
      try {
        values_.push_back({argument.name != nullptr ? argument.name : "", value_of(argument)});
      } catch (const Error& error) {
        raise(error.kind(), {"argument ", values_.size(), ": ", error.what()});
      }
    }
  }

  List<api::NamedValue> values() const { return values_; }

 private:
  Value value_of(const rl_argument& argument) {
    const void* pointer = argument.pointer;
    switch (argument.kind) {
      case RL_ARGUMENT_NONE: return {};
      case RL_ARGUMENT_TENSOR:
        tensors_.push_back(required_tensor(static_cast<const rl_tensor*>(pointer), "the tensor"));
        return tensors_.back();
      case RL_ARGUMENT_BOOL: return argument.integer != 0;
      case RL_ARGUMENT_INT: return argument.integer;
      case RL_ARGUMENT_FLOAT: return argument.real;
      case RL_ARGUMENT_COMPLEX: return Scalar::complex(argument.real, argument.imaginary);
      case RL_ARGUMENT_STRING: return required_text(static_cast<const char*>(pointer), "the string");
      case RL_ARGUMENT_DTYPE: return dtype_with_code(argument.integer);
      case RL_ARGUMENT_INTS: return required_list(static_cast<const int64_t*>(pointer), argument.integer, "the list");
      case RL_ARGUMENT_TENSORS: {
        Tensors& list = lists_.emplace_front();
        for (rl_tensor* entry : required_list(static_cast<rl_tensor* const*>(pointer), argument.integer, "the list"))
          list.push_back(from_handle(entry));
        return list;
      }
    }
    fail<ErrorKind::Value>("no kind of argument has the code ", argument.kind);
  }

  SmallVector<Tensor, 8> tensors_;
  std::forward_list<Tensors> lists_;
  SmallVector<api::NamedValue, 8> values_;
};

Tensors results_of(const char* name, const rl_argument* arguments, int64_t count) {
  const Arguments converted(required_list(arguments, count, "arguments"));
  return api::call_by_name(required_text(name, "name"), converted.values());
}

}  // namespace

rl_status rl_call(const char* name, const rl_argument* arguments, int64_t count, rl_tensor** result) {
  return guarded(__func__, [&] {
    const Tensors results = results_of(name, arguments, count);
    if (result == nullptr) return;
    check<ErrorKind::Type>(results.size() <= 1, name, " has ", results.size(), " results. Use rl_call_list.");
    *result = results.empty() ? nullptr : to_handle(results[0]);
  });
}

rl_status rl_call_list(const char* name, const rl_argument* arguments, int64_t count, rl_tensor*** results,
                       int64_t* result_count) {
  return guarded(__func__, [&] {
    rl_tensor**& list = required(results, "results");
    int64_t& length = required(result_count, "result_count");
    const Tensors made = results_of(name, arguments, count);
    list = new rl_tensor*[made.size()];
    length = made.size();
    for (int64_t i = 0; i < made.size(); ++i) list[i] = to_handle(made[i]);
  });
}

void rl_list_release(rl_tensor** results, int64_t count) {
  if (results == nullptr) return;
  for (int64_t i = 0; i < count; ++i) rl_tensor_release(results[i]);
  delete[] results;
}

rl_status rl_operator_count(int64_t* count) {
  return guarded(__func__, [&] { required(count, "count") = api::overload_count(); });
}

rl_status rl_operator_at(int64_t index, const char** name, const char** signature, const char** doc) {
  return guarded(__func__, [&] {
    const api::NamedOverload& overload = api::overload_at(index);
    std::tie(required(name, "name"), required(signature, "signature"), required(doc, "doc")) =
        std::tuple(overload.name.c_str(), overload.signature.c_str(), overload.op->doc);
  });
}
