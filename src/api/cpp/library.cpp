// A user's operator is a record like any other, whose rules call the user's functions.
#include "rushlight/library.h"

#include <algorithm>
#include <cctype>
#include <deque>

#include "api/cpp/bridge.h"
#include "api/operator_libraries.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "dispatch/modes.h"

namespace rushlight {

struct v1::Arguments::State {
  const rushlight::Value& find(std::string_view name) const {
    const int index = schema.find(name);
    check<rushlight::ErrorKind::Value>(index >= 0, "the signature has no parameter '", name, "'");
    return values[index];
  }

  const Schema& schema;
  Args values;
};

namespace api {
namespace {

/// Until the end of the scope, calls are the user's own business: none is recorded, traced, converted or put off.
class WithoutModes {
 public:
  WithoutModes() : previous_(std::exchange(modes, {.grad_enabled = false})) {}
  WithoutModes(const WithoutModes&) = delete;
  WithoutModes& operator=(const WithoutModes&) = delete;
  ~WithoutModes() { modes = previous_; }

 private:
  Modes previous_;
};

/// A contiguous tensor on a kernel's plain array.
Tensor over_array(const std::byte* data, const Tensor& model, bool is_read_only) {
  if (!model.defined()) return {};
  if (model.numel() == 0) return Tensor::empty(model.sizes(), model.dtype());
  Ref<Storage> storage =
      Storage::borrow(const_cast<std::byte*>(data), model.numel() * model.itemsize(), nullptr, nullptr);
  if (is_read_only) storage->forbid_writes();
  return Tensor::over(std::move(storage), model.sizes(), contiguous_strides(model.sizes()), 0, model.dtype());
}

bool is_identifier(std::string_view word) {
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::ranges::all_of(word, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

/// A record's signature leaves a single result unsaid, whereas PyTorch's ends in "-> Tensor".
v1::OperatorDefinition without_single_result(v1::OperatorDefinition definition) {
  std::string& signature = definition.signature;
  const size_t arrow = signature.find("->");
  if (arrow == std::string::npos) return definition;
  const std::vector<std::string_view> words = split_trimmed(std::string_view(signature).substr(arrow + 2), ' ');
  if (words.size() == 1 && words[0] == "Tensor") signature.resize(signature.rfind(')', arrow) + 1);
  return definition;
}

void check_signature(const Schema& schema) {
  const size_t colons = schema.name.find("::");
  check<ErrorKind::Value>(colons != std::string_view::npos && is_identifier(schema.name.substr(0, colons)) &&
                              is_identifier(schema.name.substr(colons + 2)),
                          "expected a name of the form namespace::operator, but got '", schema.name, "'");
  check<ErrorKind::Value>(std::ranges::count(all_ops(), schema.name, &Op::name) == 0, schema.name,
                          " is already defined");
  check<ErrorKind::Value>(schema.result_form <= ResultForm::NamedTuple && !schema.result_names.empty(), schema.name,
                          " must return tensors");
  for (const Parameter& parameter : schema.parameters) {
    const bool is_offered =
        !parameter.is_written && parameter.type <= ParameterType::DType && parameter.type != ParameterType::Operand;
    check<ErrorKind::Value>(is_offered, "a user's operator cannot have the type of the parameter '", parameter.name,
                            "'");
    check<ErrorKind::Value>(&schema.parameters[schema.find(parameter.name)] == &parameter, "two parameters are named '",
                            parameter.name, "'");
  }
}

class UserOperator {
 public:
  explicit UserOperator(v1::OperatorDefinition given)
      : given_(without_single_result(std::move(given))), schema_(given_.signature) {
    check_signature(schema_);
    const bool has_kernel = static_cast<bool>(given_.cpu);
    check<ErrorKind::Value>(has_kernel == static_cast<bool>(given_.shape) && (has_kernel || given_.composite),
                            schema_.name, " needs both shape and cpu, or a composite");
    check<ErrorKind::Value>(has_kernel || !given_.gradient, schema_.name,
                            " has no kernel, so its gradient would never "
                            "run. Use autograd::Function in the composite instead.");
    saves_ = given_.saves.value_or("");
    for (const std::string_view name : split_trimmed(saves_, ','))
      check<ErrorKind::Value>(name.find(' ') == std::string_view::npos, "saves must list names, but has '", name, "'");
    for (const Parameter& parameter : schema_.parameters) {
      if (parameter.takes_tensors() && !given_.saves && given_.gradient) saves_ += text(parameter.name, ",");
    }
    op_.emplace(Definition{.signature = given_.signature.c_str(),
                           .doc = given_.doc.c_str(),
                           .traits = Internal | ChecksValues,
                           .shape = has_kernel ? Rule<>::calling(shape_) : Rule<>(),
                           .saves = saves_.c_str(),
                           .gradient = given_.gradient ? Rule<Backward>::calling(gradient_) : Rule<Backward>(),
                           .composite = given_.composite ? Rule<>::calling(composite_) : Rule<>()});
    if (has_kernel) cpu::implement(*op_, Kernel::calling(kernel_));
  }

 private:
  template <class Function, class... More>
  auto run(const Function& rule, Args args, const More&... more) const {
    const v1::Arguments::State state{schema_, args};
    return call_user([&] { return rule(v1::Arguments(state), more...); });
  }

  void check_count(const char* rule, size_t count) const {
    const bool is_open = schema_.result_form == ResultForm::Tuple;
    check(is_open ? count > 0 : count == schema_.result_names.size(), "the signature has ", is_open ? "at least " : "",
          schema_.result_names.size(), " results, but ", rule, " gave ", count);
  }

  Tensors allocate(Args args) const {
    const WithoutModes plain;
    Device device;
    for (const Value& value : args) {
      for (const Tensor& tensor : value.tensors()) {
        if (tensor.defined() && tensor.device().type != DeviceType::CPU) device = tensor.device();
      }
    }
    Tensors results;
    for (const v1::TensorSpec& spec : run(given_.shape, args))
      results.push_back(Tensor::empty(inward(spec.sizes), inward(spec.dtype), device));
    check_count("shape", results.size());
    return results;
  }

  Tensors launch(TensorList results, Args args) const {
    const WithoutModes plain;
    std::deque<cpu::DenseInput> inputs;
    std::deque<Tensors> arrays;
    Values dense(args);
    for (Value& value : dense) {
      if (value.tensors().empty()) continue;
      Tensors& list = arrays.emplace_back();
      for (const Tensor& tensor : value.tensors()) {
        const cpu::DenseInput& input = inputs.emplace_back(tensor, tensor.defined() ? tensor.dtype() : DType::Bool);
        list.push_back(over_array(input.data<std::byte>(), tensor, true));
      }
      value = value.is_tensor() ? Value(list[0]) : Value(list);
    }
    std::deque<cpu::DenseOutput> outputs;
    Tensors written;
    for (const Tensor& result : results)
      written.push_back(over_array(outputs.emplace_back(result, result.dtype()).data<std::byte>(), result, false));
    run(given_.cpu, dense, outward(written));
    for (const cpu::DenseOutput& output : outputs) output.finish();
    return {};
  }

  Tensors differentiate(const Backward& backward, Args args) const {
    Tensors results(backward.grads().size());
    for (int64_t i = 0; i < results.size(); ++i) {
      if (op_->result_saved_for(i) != 0) results[i] = backward.result(i);
    }
    Tensors grads = inward(run(given_.gradient, args, outward(results), outward(backward.grads())));
    int64_t expected = 0;
    for (int64_t i = 0; i < args.size(); ++i) {
      if (schema_.parameters[i].takes_tensors())
        expected += args[i].kind() == Value::Kind::TensorList ? args[i].tensors().size() : 1;
    }
    check(grads.size() == expected, "the gradient of ", schema_.name, " must return ", expected, " tensors, but gave ",
          grads.size());
    return grads;
  }

  Tensors compose(Args args) const {
    Tensors results = required(run(given_.composite, args));
    check_count("composite", results.size());
    return results;
  }

  v1::OperatorDefinition given_;
  Schema schema_;
  std::string saves_;
  std::optional<Op> op_;

  std::function<Tensors(Args)> shape_ = [this](Args args) { return allocate(args); };
  std::function<Tensors(Args)> composite_ = [this](Args args) { return compose(args); };
  std::function<Tensors(const Launch&, Args)> kernel_ = [this](const Launch& given, Args args) {
    return launch(given.results, args);
  };
  std::function<Tensors(const Backward&, Args)> gradient_ = [this](const Backward& backward, Args args) {
    return differentiate(backward, args);
  };
};

/// Reads one argument for the user, and names it if that fails.
template <class Read>
auto read(const v1::Arguments::State& state, std::string_view name, const Read& convert) {
  return guarded(name, [&] { return convert(state.find(name)); });
}

}  // namespace
}  // namespace api

namespace v1 {

using api::outward;
using api::read;

bool Arguments::is_none(std::string_view name) const { return read(*state_, name, std::mem_fn(&Value::is_none)); }

Tensor Arguments::tensor(std::string_view name) const {
  return read(*state_, name, [](const Value& value) { return outward(value.tensor()); });
}

std::vector<Tensor> Arguments::tensors(std::string_view name) const {
  return read(*state_, name, [](const Value& value) {
    check<rushlight::ErrorKind::Type>(value.is_none() || value.kind() == Value::Kind::TensorList, "it is no Tensor[]");
    return outward(value.tensors());
  });
}

Scalar Arguments::scalar(std::string_view name) const {
  return read(*state_, name, [&](const Value& value) {
    // A float's default may be spelt as an integer.
    const bool is_float = state_->schema.parameters[state_->schema.find(name)].type == ParameterType::Float;
    return is_float ? Scalar(value.as<double>()) : outward(value.scalar());
  });
}

std::vector<int64_t> Arguments::ints(std::string_view name) const {
  return read(*state_, name, [](const Value& value) { return outward(value.ints()); });
}

std::string Arguments::string(std::string_view name) const {
  return read(*state_, name, [](const Value& value) { return std::string(value.as<std::string_view>()); });
}

DType Arguments::dtype(std::string_view name) const {
  return read(*state_, name, [](const Value& value) { return outward(value.as<rushlight::DType>()); });
}

void define_operator(OperatorDefinition definition) {
  // Never destroyed, as graphs may name them until the process ends.
  static auto& operators = *new std::deque<api::UserOperator>;
  api::guarded("define_operator", [&] { operators.emplace_back(std::move(definition)); });
}

void load_library(const std::string& path) {
  api::guarded("load_library", [&] { api::load_operator_library(path); });
}

}  // namespace v1
}  // namespace rushlight
