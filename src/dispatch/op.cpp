#include "dispatch/op.h"

#include <algorithm>

#include "dispatch/call.h"

namespace rushlight {
namespace {

constexpr size_t kMostParameters = 32;  // a set of them fits one word
// The tables never move, because a user's library may add records while another thread runs a kernel.
constexpr size_t kMostRecords = 8192;

std::vector<const Op*>& registry() {
  static std::vector<const Op*> ops;
  return ops;
}

constinit std::vector<std::array<Kernel, kDeviceTypeCount>> kernels;

std::vector<uint32_t> parse_saves(const Schema& schema, std::string_view saves) {
  std::vector<uint32_t> saved_for(schema.parameters.size() + schema.result_names.size());
  const auto index_of = [&](std::string_view name) -> size_t {
    if (const int parameter = schema.find(name); parameter >= 0) return parameter;
    const auto result = std::ranges::find(schema.result_names, name);
    check(result != schema.result_names.end(), schema.name, " saves the unknown name '", name, "'");
    return schema.parameters.size() + (result - schema.result_names.begin());
  };
  for (const std::string_view entry : split_trimmed(saves, ',')) {
    const std::vector<std::string_view> words = split_trimmed(entry, ' ');
    check(words.size() == 1 || (words.size() > 2 && words[1] == "for"), schema.name, " saves the unreadable '", entry,
          "'");
    uint32_t& mask = saved_for[index_of(words[0])];
    if (words.size() == 1) mask = ~0U;
    for (size_t i = 2; i < words.size(); ++i) mask |= 1U << index_of(words[i]);
  }
  return saved_for;
}

}  // namespace

Op::Op(const Definition& definition)
    : Definition(definition), schema_(signature), saved_for_(parse_saves(schema_, saves)), id_(registry().size()) {
  rushlight::check(schema_.parameters.size() <= kMostParameters, name(), " has too many parameters");
  rushlight::check(id_ < kMostRecords, "there cannot be more than ", kMostRecords, " operators");
  registry().reserve(kMostRecords);
  kernels.reserve(kMostRecords);
  registry().push_back(this);
  kernels.emplace_back();
}

Values Op::with_defaults(std::initializer_list<Value> given) const {
  rushlight::check<ErrorKind::Type>(given.size() <= schema_.parameters.size(), "too many arguments for ", signature);
  Values values(given);
  for (size_t i = given.size(); i < schema_.parameters.size(); ++i) {
    rushlight::check<ErrorKind::Type>(schema_.parameters[i].has_default(), "too few arguments for ", signature);
    values.push_back(schema_.parameters[i].default_value);
  }
  return values;
}

Tensor Op::first_result(std::initializer_list<Value> given) const {
  Tensors results = all_results(given);
  return results.empty() ? Tensor() : std::move(results[0]);
}

Tensors Op::all_results(std::initializer_list<Value> given) const {
  return given.size() == schema_.parameters.size() ? call(*this, given) : call(*this, with_defaults(given));
}

void Op::run_in_place(std::initializer_list<Value> given) const {
  given.size() == schema_.parameters.size() ? call_in_place(*this, given) : call_in_place(*this, with_defaults(given));
}

const std::vector<const Op*>& all_ops() { return registry(); }

const Op& find_op(std::string_view name) {
  const auto found = std::ranges::find(registry(), name, &Op::name);
  check(found != registry().end(), "there is no operator named '", name, "'");
  return **found;
}

void register_kernel(const Op& op, DeviceType device, Kernel kernel) {
  kernels[op.id()][static_cast<size_t>(device)] = kernel;
}

const Kernel& kernel_of(const Op& op, DeviceType device) { return kernels[op.id()][static_cast<size_t>(device)]; }

}  // namespace rushlight
