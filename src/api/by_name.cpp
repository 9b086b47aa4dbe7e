#include "api/by_name.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "dispatch/call.h"
#include "dispatch/history.h"

namespace rushlight::api {
namespace {

using Kind = Value::Kind;
using Overloads = SmallVector<const NamedOverload*, 4>;

/// Each use first takes in the records that are new, as a library that is loaded later may define some.
class Directory {
 public:
  static Directory& get() {
    static Directory& directory = *new Directory;
    return directory;
  }

  Overloads find(std::string_view name, bool as_method) {
    const auto lock = update();
    const auto found = by_name_.find(name);
    Overloads usable;
    if (found == by_name_.end()) return usable;
    for (const NamedOverload* overload : found->second) {
      if (!as_method || !overload->op->has(FunctionOnly)) usable.push_back(overload);
    }
    return usable;
  }
  int64_t count() {
    const auto lock = update();
    return std::ssize(overloads_);
  }
  const NamedOverload& at(int64_t index) {
    const auto lock = update();
    check<ErrorKind::Index>(index >= 0 && index < std::ssize(overloads_), "the list of operators has ",
                            overloads_.size(), " entries, but the index is ", index);
    return overloads_[index];
  }

 private:
  std::unique_lock<std::mutex> update() {
    std::unique_lock lock(mutex_);
    for (; records_seen_ < all_ops().size(); ++records_seen_) {
      const Op& op = *all_ops()[records_seen_];
      add(op, op.name());
      for (const std::string_view alias : split_trimmed(op.aliases, ',')) add(op, alias);
    }
    return lock;
  }
  void add(const Op& op, std::string_view name) {
    if (name.starts_with('_')) return;
    for (const bool is_in_place : {false, true}) {
      if (is_in_place ? !op.has(InPlace | InPlaceOnly) : op.has(InPlaceOnly)) continue;
      const std::string full_name = text(name, is_in_place ? "_" : "");
      overloads_.push_back({full_name, full_name + (op.signature + op.name().size()), &op, is_in_place});
      Overloads& same = by_name_[overloads_.back().name];
      const auto is_function = [](const NamedOverload* overload) { return !overload->op->has(MethodOnly); };
      same.insert(op.has(MethodOnly) ? same.size() : std::ranges::count_if(same, is_function), &overloads_.back());
    }
  }

  std::mutex mutex_;
  size_t records_seen_ = 0;
  std::deque<NamedOverload> overloads_;
  std::unordered_map<std::string_view, Overloads> by_name_;
};

const char* describe(const Value& value) {
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::Tensor: return "a Tensor";
    case Kind::Bool: return "a bool";
    case Kind::Int: return "an int";
    case Kind::Float: return "a float";
    case Kind::UInt: return "an int beyond int64";
    case Kind::Complex: return "a complex number";
    case Kind::IntList: return "a list of ints";
    case Kind::TensorList:
      return std::ranges::all_of(value.tensors(), &Tensor::defined) ? "a list of Tensors" : "a list with None in it";
    case Kind::String: return "this str";
    case Kind::DType: return "a dtype";
    case Kind::Device: return "a device";
    case Kind::MemoryFormat: return "a memory_format";
    case Kind::Generator: break;
  }
  return "a Generator";
}

std::optional<Value> memory_format_named(std::string_view name) {
  using enum MemoryFormat;
  for (const MemoryFormat format : {Preserve, Contiguous, ChannelsLast, ChannelsLast3d}) {
    if (name == format_name(format)) return format;
  }
  return std::nullopt;
}

/// The value as the parameter's rules expect it, if it fits.
std::optional<Value> convert(const Parameter& parameter, const Value& value) {
  const Kind kind = value.kind();
  const auto as_is_if = [&](bool fits) { return fits ? std::optional(value) : std::nullopt; };
  if (value.is_none()) return as_is_if(parameter.is_optional);
  switch (parameter.type) {
    case ParameterType::Tensor: return as_is_if(value.is_tensor());
    case ParameterType::Operand: return as_is_if(value.is_tensor() || value.is_number());
    case ParameterType::TensorList:
      return as_is_if(kind == Kind::TensorList && std::ranges::all_of(value.tensors(), &Tensor::defined));
    case ParameterType::OptionalTensorList: return as_is_if(kind == Kind::TensorList);
    case ParameterType::Scalar: return as_is_if(value.is_number());
    case ParameterType::Int: return as_is_if(kind == Kind::Int);
    case ParameterType::Float:
      if (!value.is_number() || kind == Kind::Complex) return std::nullopt;
      return value.as<double>();
    case ParameterType::Bool: return as_is_if(kind == Kind::Bool);
    case ParameterType::IntList: return as_is_if(kind == Kind::IntList || kind == Kind::Int);
    case ParameterType::String: return as_is_if(kind == Kind::String);
    case ParameterType::DType: return as_is_if(kind == Kind::DType);
    case ParameterType::Device:
      if (kind == Kind::String) return Device::parse(value.as<std::string_view>());
      return as_is_if(kind == Kind::Device);
    case ParameterType::MemoryFormat:
      if (kind == Kind::String) return memory_format_named(value.as<std::string_view>());
      return as_is_if(kind == Kind::MemoryFormat);
    case ParameterType::Generator: break;
  }
  return as_is_if(kind == Kind::Generator);
}

/// A call's arguments in the order of one overload's signature.
class Match {
 public:
  /// If they do not fit, and `complaint` is given, that gets the reason.
  Match(const NamedOverload& overload, List<NamedValue> positional, List<NamedValue> named,
        std::string* complaint = nullptr)
      : overload_(&overload), parameters_(&overload.op->schema().parameters), complaint_(complaint) {
    given_.resize(std::ssize(*parameters_));
    fits_ = take_positional(positional) &&
            std::ranges::all_of(named, [&](const NamedValue& argument) { return take_named(argument); }) &&
            convert_all();
  }
  Match(const Match&) = delete;
  Match& operator=(const Match&) = delete;
  ~Match() = default;

  bool fits() const { return fits_; }

  Tensors run() const {
    const Op& op = *overload_->op;
    if (overload_->is_in_place) {
      check<ErrorKind::Type>(values_[0].is_tensor(), "expected a Tensor to change, but got ", describe(values_[0]));
      call_in_place(op, values_);
      return {values_[0].tensor()};
    }
    if (out_) call_into(op, values_, *out_);
    Tensors results = out_ ? Tensors(*out_) : call(op, values_);
    if (op.schema().result_form == ResultForm::None) return {};
    if (requires_grad_) set_requires_grad(results[0], true);
    return results;
  }

 private:
  template <class... Pieces>
  bool refuse(const Pieces&... reason) {
    if (complaint_ != nullptr) *complaint_ = text(reason...);
    return false;
  }

  bool take_positional(List<NamedValue> arguments) {
    const int64_t room = std::ranges::count(*parameters_, false, &Parameter::is_keyword_only);
    const int64_t count = std::min(room, arguments.size());
    for (int64_t i = 0; i < count; ++i) given_[i] = arguments[i].value;
    if (arguments.size() <= room) return true;
    if (room == 0 || !(*parameters_)[room - 1].is_variadic) {
      return refuse("takes at most ", room, " positional arguments, but got ", arguments.size());
    }
    for (const NamedValue& argument : arguments.from(room - 1)) {
      if (argument.value.kind() != Kind::Int)
        return refuse("every value of '", (*parameters_)[room - 1].name, "' must be an int");
      spread_.push_back(argument.value.as<int64_t>());
    }
    given_[room - 1] = Value(spread_);
    return true;
  }

  bool take_named(const NamedValue& argument) {
    const Op& op = *overload_->op;
    const auto& [name, value] = argument;
    if (const int index = op.schema().find(name); index >= 0) {
      if (given_[index]) return refuse("got multiple values for the argument '", name, "'");
      given_[index] = value;
    } else if (name == "out" && !op.has(View | MethodOnly) && !overload_->is_in_place) {
      if (value.is_none()) return true;
      if (value.tensors().empty() || !std::ranges::all_of(value.tensors(), &Tensor::defined))
        return refuse("out must be a Tensor or a list of them, not ", describe(value));
      out_ = value.tensors();
    } else if (name == "requires_grad" && op.has(Factory)) {
      if (value.kind() != Kind::Bool) return refuse("requires_grad must be a bool, not ", describe(value));
      requires_grad_ = value.as<bool>();
    } else {
      return refuse("got an unexpected keyword argument '", name, "'");
    }
    return true;
  }

  bool convert_all() {
    for (const Parameter& parameter : *parameters_) {
      const std::optional<Value>& given = given_[values_.size()];
      if (!given && !parameter.has_default()) return refuse("the required argument '", parameter.name, "' is missing");
      const std::optional<Value> value = given ? convert(parameter, *given) : std::optional(parameter.default_value);
      if (!value) {
        return refuse("the argument '", parameter.name, "' must be ", api::describe(parameter.type), ", not ",
                      describe(*given));
      }
      values_.push_back(*value);
    }
    return true;
  }

  const NamedOverload* overload_;
  const std::vector<Parameter>* parameters_;
  std::string* complaint_;
  SmallVector<std::optional<Value>, 12> given_;
  Dims spread_;
  Values values_;
  std::optional<TensorList> out_;
  bool requires_grad_ = false;
  bool fits_ = false;
};

Tensors call_first_fit(const Overloads& overloads, List<NamedValue> arguments) {
  const auto is_positional = [](const NamedValue& argument) { return argument.name.empty(); };
  const int64_t count = std::ranges::find_if_not(arguments, is_positional) - arguments.begin();
  check<ErrorKind::Type>(std::ranges::none_of(arguments.from(count), is_positional),
                         "a positional argument follows a named one");
  for (const NamedOverload* overload : overloads) {
    const Match match(*overload, arguments.first(count), arguments.from(count));
    if (match.fits()) return match.run();
  }
  std::string complaints = overloads.size() > 1 ? "the arguments fit none of these forms" : "";
  for (const NamedOverload* overload : overloads) {
    std::string reason;
    const Match match(*overload, arguments.first(count), arguments.from(count), &reason);
    complaints += overloads.size() > 1 ? text("\n  ", overload->signature, ": ", reason) : reason;
  }
  fail<ErrorKind::Type>(complaints);
}

}  // namespace

Tensors call_by_name(std::string_view name, List<NamedValue> arguments, bool as_method) {
  const Overloads overloads = Directory::get().find(name, as_method);
  check<ErrorKind::Value>(!overloads.empty(), "there is no ", as_method ? "method" : "operator", " named '", name, "'");
  try {
    return call_first_fit(overloads, arguments);
  } catch (Error& error) {
    error.blame(name);
    throw;
  }
}

int64_t overload_count() { return Directory::get().count(); }

const NamedOverload& overload_at(int64_t index) { return Directory::get().at(index); }

const char* describe(ParameterType type) {
  static constexpr std::array kDescriptions{"a Tensor",
                                            "a Tensor or a number",
                                            "a sequence of Tensors",
                                            "a sequence of Tensors or None",
                                            "a number",
                                            "an int",
                                            "a float",
                                            "a bool",
                                            "an int or a sequence of ints",
                                            "a str",
                                            "a dtype",
                                            "a device",
                                            "a memory_format",
                                            "a Generator"};
  return kDescriptions[static_cast<size_t>(type)];
}

void call_into(const Op& op, Args args, TensorList outs) {
  Values values(args);
  const int dtype = op.schema().find("dtype");
  const bool reads_complex = !values.empty() && values[0].is_tensor() && is_complex(values[0].tensor().dtype());
  if (dtype >= 0 && values[dtype].is_none() && outs.size() == 1 && (!reads_complex || is_complex(outs[0].dtype())))
    values[dtype] = outs[0].dtype();
  call_out(op, values, outs);
}

}  // namespace rushlight::api
