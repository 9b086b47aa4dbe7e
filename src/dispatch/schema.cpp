#include "dispatch/schema.h"

#include <algorithm>
#include <charconv>

namespace rushlight {
namespace {

template <class T>
struct Spelling {
  std::string_view text;
  T meaning;
};

constexpr auto kTypes = std::to_array<Spelling<ParameterType>>({
    {"Tensor", ParameterType::Tensor},
    {"Operand", ParameterType::Operand},
    {"Tensor[]", ParameterType::TensorList},
    {"Tensor?[]", ParameterType::OptionalTensorList},
    {"Scalar", ParameterType::Scalar},
    {"int", ParameterType::Int},
    {"float", ParameterType::Float},
    {"bool", ParameterType::Bool},
    {"int[]", ParameterType::IntList},
    {"int...", ParameterType::IntList},
    {"str", ParameterType::String},
    {"dtype", ParameterType::DType},
    {"device", ParameterType::Device},
    {"memory_format", ParameterType::MemoryFormat},
    {"Generator", ParameterType::Generator},
});

std::string_view trim(std::string_view word) {
  while (word.starts_with(' ')) word.remove_prefix(1);
  while (word.ends_with(' ')) word.remove_suffix(1);
  return word;
}

bool strip_suffix(std::string_view& word, char suffix) {
  if (!word.ends_with(suffix)) return false;
  word.remove_suffix(1);
  return true;
}

template <class T>
std::optional<T> parse_number(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return std::nullopt;
  return value;
}

Value parse_default(std::string_view word) {
  if (word == "None") return {};
  if (word == "True" || word == "False") return word == "True";
  if (word == "()") return Ints();
  if (word == "preserve_format") return MemoryFormat::Preserve;
  if (word == "contiguous_format") return MemoryFormat::Contiguous;
  if (word.starts_with('\'')) return word.substr(1, word.size() - 2);
  if (const auto integer = parse_number<int64_t>(word)) return *integer;
  if (const auto floating = parse_number<double>(word)) return *floating;
  fail("a signature has the unreadable default '", word, "'");
}

Parameter parse_parameter(std::string_view declaration) {
  const size_t space = declaration.find(' ');
  check(space != std::string_view::npos, "a signature's parameter '", declaration, "' needs a type and a name");
  Parameter parameter;
  std::string_view type = declaration.substr(0, space);
  parameter.is_written = strip_suffix(type, '!');
  parameter.is_optional = strip_suffix(type, '?');
  parameter.is_variadic = type == "int...";
  const auto* spelling = std::ranges::find(kTypes, type, &Spelling<ParameterType>::text);
  check(spelling != kTypes.end(), "a signature has the unknown type '", type, "'");
  parameter.type = spelling->meaning;

  const std::vector<std::string_view> sides = split_trimmed(declaration.substr(space), '=');
  check(!sides.empty(), "a signature's parameter '", declaration, "' needs a type and a name");
  parameter.name = sides.front();
  if (sides.size() > 1) {
    parameter.default_text = sides.back();
    parameter.default_value = parse_default(sides.back());
  }
  return parameter;
}

}  // namespace

std::vector<std::string_view> split_trimmed(std::string_view list, char separator) {
  std::vector<std::string_view> parts;
  while (!list.empty()) {
    const size_t end = std::min(list.find(separator), list.size());
    if (const std::string_view part = trim(list.substr(0, end)); !part.empty()) parts.push_back(part);
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return parts;
}

Schema::Schema(std::string_view signature) {
  const size_t arrow = signature.find("->");
  const std::string_view head = trim(signature.substr(0, arrow));
  const size_t open = head.find('(');
  check(open != std::string_view::npos && head.ends_with(')'), "the signature '", signature, "' has no parameter list");
  name = head.substr(0, open);

  bool is_keyword_only = false;
  for (const std::string_view declaration : split_trimmed(head.substr(open + 1, head.size() - open - 2), ',')) {
    if (declaration == "*") {
      is_keyword_only = true;
    } else {
      parameters.push_back(parse_parameter(declaration));
      parameters.back().is_keyword_only = is_keyword_only;
    }
  }
  if (arrow == std::string_view::npos) return;

  const std::string_view results = trim(signature.substr(arrow + 2));
  if (results.starts_with('(')) {
    result_form = ResultForm::NamedTuple;
    result_names = split_trimmed(results.substr(1, results.size() - 2), ',');
  } else if (results == "Tensor[]") {
    result_form = ResultForm::Tuple;
  } else if (results == "bool") {
    result_form = ResultForm::Bool;
  } else {
    check(results == "None", "the signature '", signature, "' has an unknown result");
    result_form = ResultForm::None;
  }
}

int Schema::find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters, parameter, &Parameter::name);
  return found == parameters.end() ? -1 : static_cast<int>(found - parameters.begin());
}

}  // namespace rushlight
