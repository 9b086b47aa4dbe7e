#include "ops/fused.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "dispatch/writes.h"
#include "ops/sum.h"

namespace rushlight::ops {
namespace fusion {
namespace {

constexpr auto kReducerNames = std::to_array<std::string_view>({"store", "sum", "mean", "prod", "amax", "amin"});
// A number that changes on every call makes a new text each time, so the cache must forget.
constexpr size_t kMostRemembered = 1024;

constinit std::array<Support, kDeviceTypeCount> supports{};

using Words = List<std::string_view>;

const Op* pointwise_named(std::string_view name) {
  const auto found =
      std::ranges::find_if(all_ops(), [&](const Op* op) { return op->has(Pointwise) && op->name() == name; });
  return found != all_ops().end() ? *found : nullptr;
}

template <class T>
std::optional<T> read_as(std::string_view word) {
  T value{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

DType read_dtype(std::string_view word) {
  const auto* found = std::ranges::find(kDTypes, word, &DTypeInfo::name);
  check(found != kDTypes.end() && found->category != Category::Complex, "expected a real dtype, but got '", word, "'");
  return static_cast<DType>(found - kDTypes.begin());
}

int64_t read_value(const Program& program, std::string_view word) {
  const int64_t value = word.starts_with('v') ? read_as<int64_t>(word.substr(1)).value_or(-1) : -1;
  check(value >= 0 && value < program.value_count(), "expected an earlier value, but got '", word, "'");
  return value;
}

Operand read_operand(const Program& program, std::string_view word) {
  if (word == "True" || word == "False") return {.number = word == "True"};
  if (const auto integer = read_as<int64_t>(word)) return {.number = *integer};
  if (const auto large = read_as<uint64_t>(word)) return {.number = *large};
  if (const auto floating = read_as<double>(word)) return {.number = *floating};
  return {.value = read_value(program, word)};
}

/// `words` are what follows the equals sign.
void read_definition(Program& program, Words words) {
  const DType dtype = read_dtype(words[1]);
  if (words[0] == "input") {
    check(words.size() == 2 && program.instructions.empty(), "inputs come first, and have only a dtype");
    program.inputs.push_back(dtype);
    return;
  }
  const Op* op = pointwise_named(words[0]);
  check(op != nullptr || words[0] == "convert", "there is no pointwise operator named '", words[0], "'");
  const int64_t count = op != nullptr ? std::ssize(op->schema().parameters) : 1;
  check(words.size() == 2 + count, words[0], " takes ", count, " operands, but got ", words.size() - 2);
  Instruction instruction{.op = op, .dtype = dtype};
  for (const std::string_view word : words.from(2)) {
    const Operand operand = read_operand(program, word);
    check(op == nullptr || operand.is_number() || op->schema().parameters[instruction.operands.size()].takes_tensors(),
          words[0], " expects a number in place of ", word);
    instruction.operands.push_back(operand);
  }
  program.instructions.push_back(std::move(instruction));
}

Output read_output(const Program& program, Words words) {
  const auto* name = std::ranges::find(kReducerNames, words[0]);
  const auto reducer = static_cast<Reducer>(name - kReducerNames.begin());
  if (reducer == Reducer::None && words.size() == 2) {
    const int64_t value = read_value(program, words[1]);
    return {.value = value, .dtype = program.dtype_of(value)};
  }
  const bool keepdim = words.back() == "keepdim";
  check(name != kReducerNames.end() && reducer != Reducer::None && words.size() == (keepdim ? 4 : 3),
        "cannot read the statement that starts with '", words[0], "'");
  const Output output{read_value(program, words[2]), read_dtype(words[1]), reducer, keepdim};
  check(reducer != Reducer::Mean || is_floating(program.dtype_of(output.value)), "a mean needs floating-point values");
  return output;
}

/// Floats are written with the fewest digits that give their bits back, and never look like integers.
std::string spell(const Operand& operand) {
  if (!operand.is_number()) return text("v", operand.value);
  if (!operand.number.is_floating()) return text(operand.number);
  std::array<char, 32> digits{};
  const std::string word(digits.data(),
                         std::to_chars(digits.data(), digits.data() + digits.size(), operand.number.to<double>()).ptr);
  return word.find_first_not_of("-0123456789") == std::string::npos ? word + ".0" : word;
}

void check_targets(const Program& program, TensorList inputs, TensorList targets, Ints shape) {
  check(targets.size() <= std::ssize(program.outputs), "got ", targets.size(), " targets for ", program.outputs.size(),
        " outputs");
  for (int64_t i = 0; i < targets.size(); ++i) {
    const Output& output = program.outputs[i];
    check(output.reducer == Reducer::None && targets[i].sizes() == shape && targets[i].dtype() == output.dtype,
          "target ", i, " cannot hold the program's output");
    check_elements_are_distinct(targets[i]);
    const auto overlaps = [&](const Tensor& other) { return write_disturbs(targets[i], other, true); };
    const auto is_beside = [&](const Tensor& other) { return &other.storage() == &targets[i].storage(); };
    check(std::ranges::none_of(inputs, overlaps) && std::ranges::none_of(targets.first(i), is_beside), "target ", i,
          " overlaps an input, or shares the storage of another target");
  }
}

Tensors allocate_results(std::string_view source, TensorList inputs, TensorList targets, Ints shape, Ints dims) {
  const std::shared_ptr<const Program> program = parsed(source);
  checked_numel(shape);
  check(inputs.size() == std::ssize(program->inputs), "expected ", program->inputs.size(), " inputs, but got ",
        inputs.size());
  Device device = targets.empty() ? Device() : targets[0].device();
  const Tensor* model = nullptr;
  for (int64_t i = 0; i < inputs.size(); ++i) {
    check(inputs[i].dtype() == program->inputs[i] && broadcasts_to(inputs[i].sizes(), shape), "expected input ", i,
          " to be ", program->inputs[i], " and to broadcast to ", shape, ", but got ", inputs[i].dtype(), " of shape ",
          inputs[i].sizes());
    if (inputs[i].device().type != DeviceType::CPU) device = inputs[i].device();
    if (model == nullptr && inputs[i].dim() > 0 && inputs[i].sizes() == shape && inputs[i].is_dense())
      model = &inputs[i];
  }
  check_targets(*program, inputs, targets, shape);
  check(!shape.empty() || dims.empty(), "a shape without dimensions has none to reduce");
  const DimSet reduced(dims, shape.size());
  Tensors results;
  for (size_t i = targets.size(); i < program->outputs.size(); ++i) {
    const Output& output = program->outputs[i];
    if (output.reducer != Reducer::None) {
      results.push_back(Tensor::empty(reduced_shape(shape, reduced, output.keepdim), output.dtype, device));
    } else {
      results.push_back(model != nullptr ? Tensor::empty_like(*model, output.dtype)
                                         : Tensor::empty(shape, output.dtype, device));
    }
  }
  return results;
}

}  // namespace

Program Program::parse(std::string_view text) {
  Program program;
  for (const std::string_view statement : split_trimmed(text, ';')) {
    const std::vector<std::string_view> parts = split_trimmed(statement, ' ');
    const Words words(parts.data(), std::ssize(parts));
    if (words.size() >= 4 && words[1] == "=") {
      check(words[0] == rushlight::text("v", program.value_count()), "expected the value v", program.value_count(),
            " next, but got '", words[0], "'");
      read_definition(program, words.from(2));
    } else {
      program.outputs.push_back(read_output(program, words));
    }
  }
  const size_t tensors = program.inputs.size() + program.outputs.size();
  check(!program.outputs.empty() && tensors <= kMostTensors, "a program needs an output, and has at most ",
        kMostTensors, " tensors");
  return program;
}

std::string Program::text() const {
  std::string out;
  int64_t next = 0;
  for (const DType dtype : inputs) out += rushlight::text("v", next++, " = input ", dtype, "; ");
  for (const Instruction& instruction : instructions) {
    const std::string_view name = instruction.op != nullptr ? instruction.op->name() : "convert";
    out += rushlight::text("v", next++, " = ", name, " ", instruction.dtype);
    for (const Operand& operand : instruction.operands) out += " " + spell(operand);
    out += "; ";
  }
  for (const Output& output : outputs) {
    out += kReducerNames[static_cast<size_t>(output.reducer)];
    if (output.reducer != Reducer::None) out += rushlight::text(" ", output.dtype);
    out +=
        rushlight::text(" v", output.value, output.keepdim ? " keepdim" : "", &output != &outputs.back() ? "; " : "");
  }
  return out;
}

std::shared_ptr<const Program> parsed(std::string_view text) {
  thread_local std::map<std::string, std::shared_ptr<const Program>, std::less<>> programs;
  if (const auto found = programs.find(text); found != programs.end()) return found->second;
  if (programs.size() == kMostRemembered) programs.clear();
  return programs.emplace(text, std::make_shared<const Program>(Program::parse(text))).first->second;
}

void register_support(DeviceType device, Support support) { supports[static_cast<size_t>(device)] = support; }

bool is_supported(DeviceType device, const Op& op, DType dtype) {
  const Support support = supports[static_cast<size_t>(device)];
  return support != nullptr && !is_complex(dtype) && support(op, dtype);
}

}  // namespace fusion

const Op fused{{
    .signature = "_fused(str program, Tensor[] inputs, Tensor[]! targets, int[] shape, int[] dims) -> Tensor[]",
    .doc = "Runs a program of pointwise steps and reductions as one kernel.",
    .traits = Internal | NoGradient,
    .shape = fusion::allocate_results,
    .flops =
        [](Args args, TensorList /*results*/) {
          const auto program = fusion::parsed(args[0].as<std::string_view>());
          const auto steps =
              std::ranges::count_if(program->instructions, [](const auto& step) { return step.op != nullptr; }) +
              std::ranges::count_if(program->outputs,
                                    [](const auto& output) { return output.reducer != fusion::Reducer::None; });
          return static_cast<double>(steps) * static_cast<double>(product(args[3].ints()));
        },
}};

}  // namespace rushlight::ops
