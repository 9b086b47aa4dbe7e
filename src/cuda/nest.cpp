#include "cuda/nest.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "cuda/runtime/device.h"

namespace rushlight::cuda {
namespace {

constexpr int64_t kVectorBytes = 16;
// More lanes would only lengthen the code for the narrowest types.
constexpr int64_t kMostLanes = 8;
// One wave of a few blocks, each thread of which waits for memory once.
constexpr int64_t kFewElements = 4096;
// The margin is for the last threads, which count past the end.
constexpr int64_t kNarrowLimit = INT32_MAX - (int64_t{1} << 24);

Axis axis_of(int64_t size) {
  if (size < 1 || size > INT32_MAX) return {size, 0, 0};
  const auto divisor = static_cast<uint64_t>(size);
  const auto shift = static_cast<uint32_t>(std::bit_width(divisor - 1));
  return {size, static_cast<uint32_t>((((uint64_t{1} << shift) - divisor) << 32U) / divisor + 1), shift};
}

const char* name_of(Reach reach) {
  constexpr std::array kNames{"Reach::Adjacent", "Reach::Repeated", "Reach::Scattered", "Reach::Crosswise"};
  return kNames[static_cast<size_t>(reach)];
}

}  // namespace

bool forces_wide_indices() { return is_simulated() && std::getenv("RUSHLIGHT_CUDA_WIDE_INDICES") != nullptr; }

int64_t element_count(const Nest::Dimensions& dimensions) {
  int64_t count = 1;
  for (const Nest::Dimension& dimension : dimensions) count *= dimension.size;
  return count;
}

Nest::Nest(DeviceFunction function, Ints shape, DimSet reduced_dims, List<Strided> outputs, List<Total> totals,
           List<Input> inputs)
    : function_(function), totals_(totals), inputs_(inputs), output_count_(outputs.size()) {
  SmallVector<const Strided*, 6> views;
  const auto add = [&](Role role, const Strided& view) {
    operands.push_back({role, view.dtype, reinterpret_cast<intptr_t>(view.data)});
    views.push_back(&view);
  };
  for (const Strided& output : outputs) add(Role::Output, output);
  for (const Input& input : inputs) {
    if (input.kind != Input::Kind::Value)
      add(input.kind == Input::Kind::Elements ? Role::Input : Role::Position, input.elements);
  }
  for (const Total& total : totals) {
    for (const Strided& result : total.results) add(Role::Result, result);
  }
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    Dimension dimension{shape[dim], {}};
    for (const Strided* view : views) {
      const int64_t own = dim - (shape.size() - view->sizes.size());
      dimension.steps.push_back(own >= 0 && view->sizes[own] != 1 ? view->strides[own] : 0);
    }
    (reduced_dims.contains(dim) ? reduced : kept).push_back(std::move(dimension));
  }
  arrange(kept);
  arrange(reduced);
  is_reduced_inside = kept[0].size == 1 || (reduced[0].size > 1 && !is_inside(kept[0], reduced[0]));
}

bool Nest::is_inside(const Dimension& a, const Dimension& b) const {
  for (int64_t i = 0; i < operands.size(); ++i) {
    const int64_t in_a = std::abs(a.steps[i]);
    const int64_t in_b = std::abs(b.steps[i]);
    if (in_a != 0 && in_b != 0 && in_a != in_b) return in_a < in_b;
  }
  return false;
}

void Nest::arrange(Dimensions& dimensions) const {
  for (int64_t i = 1; i < dimensions.size(); ++i) {
    for (int64_t j = i; j > 0 && is_inside(dimensions[j], dimensions[j - 1]); --j)
      std::swap(dimensions[j], dimensions[j - 1]);
  }
  for (int64_t i = dimensions.size() - 1; i > 0; --i) {
    Dimension& inner = dimensions[i - 1];
    const auto continues = [&](int64_t step, int64_t outer_step) { return outer_step == step * inner.size; };
    if (!std::ranges::equal(inner.steps, dimensions[i].steps, continues)) continue;
    inner.size *= dimensions[i].size;
    dimensions.erase(i);
  }
  if (dimensions.empty()) dimensions.push_back({1, SmallVector<int64_t, 6>(operands.size(), 0)});
}

bool Nest::is_adjacent(int64_t operand, const Dimension& dimension, int64_t width) const {
  const Operand& own = operands[operand];
  if (dimension.steps[operand] != 1) return false;
  if (!own.is_streamed()) return true;
  const auto keeps_alignment = [&](const Dimension& other) {
    return &other == &dimension || other.steps[operand] % width == 0;
  };
  return own.origin % (width * own.unit()) == 0 && std::ranges::all_of(kept, keeps_alignment) &&
         std::ranges::all_of(reduced, keeps_alignment);
}

bool Nest::is_small() const { return element_count(kept) * element_count(reduced) < kFewElements; }

int64_t Nest::widest_vector(const Dimension& dimension) const {
  // The first operand that moves decides: one that can't follow goes lane by lane, and the cache makes up for that.
  int64_t lead = 0;
  while (lead < operands.size() && !(operands[lead].is_streamed() && dimension.steps[lead] != 0)) ++lead;
  if (is_small() || lead == operands.size()) return 1;
  int64_t width = kMostLanes;
  for (int64_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_streamed() && dimension.steps[i] == 1)
      width = std::min(width, kVectorBytes / operands[i].unit());
  }
  const bool may_leave_a_rest = totals_.empty() && kept.size() == 1;
  while (width > 1 && !(is_adjacent(lead, dimension, width) && (may_leave_a_rest || dimension.size % width == 0)))
    width /= 2;
  return width;
}

void Nest::use_vectors(const Dimension& dimension, int64_t width) {
  for (int64_t i = 0; i < operands.size() && width > 1; ++i) {
    if (operands[i].role == Role::Result) continue;
    if (is_adjacent(i, dimension, width)) operands[i].reach = Reach::Adjacent;
    if (dimension.steps[i] == 0) operands[i].reach = Reach::Repeated;
  }
}

int64_t Nest::depth_for(int64_t width) const {
  // An H100 needs about 16 bytes in flight for each of its threads. Twice that leaves room for fewer of them.
  constexpr int64_t kBytesInFlight = 32;
  // A function that finds its own way to memory has loops of its own, which should not be repeated in the code.
  if (std::ranges::none_of(operands, &Operand::is_streamed)) return 1;
  int64_t bytes = 0;
  for (const Operand& operand : operands) {
    if (operand.role == Role::Input && operand.reach != Reach::Repeated) bytes += width * operand.unit();
  }
  const int64_t most = width == 1 || !totals_.empty() ? 4 : 2;
  const int64_t wanted = totals_.empty() ? kBytesInFlight : 2 * kBytesInFlight;
  return std::clamp<int64_t>(wanted / std::max<int64_t>(bytes, 1), 1, most);
}

const char* Nest::index_type() const {
  bool fits = element_count(kept) <= kNarrowLimit && element_count(reduced) <= kNarrowLimit && !forces_wide_indices();
  for (int64_t i = 0; i < operands.size() && fits; ++i) {
    int64_t reach = operands[i].role == Role::Position ? operands[i].origin : 0;
    for (const Dimensions* dimensions : {&kept, &reduced}) {
      for (const Dimension& dimension : *dimensions) reach += (dimension.size - 1) * std::abs(dimension.steps[i]);
    }
    fits = reach <= kNarrowLimit;
  }
  return type_name(fits ? DType::Int32 : DType::Int64);
}

std::string Nest::write_body() const {
  std::string before;
  std::string loads;
  std::string elements;
  std::string adds;
  std::string stores;
  std::string after;
  std::string arguments;
  const auto pass = [&](const auto&... pieces) { arguments += text(arguments.empty() ? "" : ", ", pieces...); };
  const auto place = [&](int64_t i) { return text(i, ", ", type_name(operands[i].dtype)); };
  int64_t next = 0;
  for (; next < output_count_; ++next) {
    loads += text("Batch<", type_name(operands[next].dtype), ", Site::kWidth, Site::kDepth> y", next, ";\n");
    pass("y", next, "[slot][lane]");
    stores += text("site.template store<", place(next), ", ", name_of(operands[next].reach), ">(y", next, ");\n");
  }
  for (int64_t i = 0; i < totals_.size(); ++i) pass("z", i);
  int64_t words = 0;
  for (const Input& input : inputs_) {
    if (input.kind == Input::Kind::Value) {
      pass("site.p.template value<", input.type, ">(", words, ")");
      words += input.word_count;
      continue;
    }
    const char* reach = name_of(operands[next].reach);
    if (input.kind == Input::Kind::Positions) {
      pass("site.template position<", next, ", ", reach, ">(slot, lane)");
    } else {
      loads += text("const auto x", next, " = site.template load<", place(next), ", ", reach, ">();\n");
      pass("x", next, "[slot][lane]");
    }
    ++next;
  }
  for (int64_t i = 0; i < totals_.size(); ++i) {
    const char* fold = totals_[i].fold;
    before += text("Totals<", fold, ", Site::kWidth> totals", i, ";\n");
    elements += text(fold, "::Element z", i, ";\n");
    adds += text("totals", i, ".add(lane, z", i, ");\n");
    after += text("site.template finish<", i, ">(totals", i, ", [&](auto state, int lane) {\n", fold,
                  "::finish(state, site.p.walk.count, site.p.walk.setting");
    for (int64_t result = 0; result < totals_[i].results.size(); ++result)
      after += text(", site.template result<", place(next++), ">(lane)");
    after += ");\n});\n";
  }
  const std::string step =
      text(loads, "#pragma unroll\nfor (int slot = 0; slot < Site::kDepth; ++slot) {\nif (!site.has[slot]) continue;\n",
           "#pragma unroll\nfor (int lane = 0; lane < Site::kWidth; ++lane) {\n", elements, function_.name, "(",
           arguments, ");\n", adds, "}\n}\n", stores);
  return text("struct Body {\nstatic constexpr int kOperands = ", operands.size(), ", kWords = ", words + 1,
              ";\ntemplate <class Site>\nstatic void run(Site& site) {\n",
              totals_.empty() ? step : text(before, "while (site.step()) {\n", step, "}\n", after), "}\n};\n");
}

DeviceKernel Nest::compile(const char* header, const char* kernel,
                           std::initializer_list<TemplateArgument> arguments) const {
  Key key(kernel, function_.name, function_.source, operands.size(), inputs_.size(), totals_.size());
  for (const TemplateArgument& argument : arguments) key.add(argument.type, argument.number);
  for (const Operand& operand : operands) key.add(operand.role, operand.dtype, operand.reach);
  for (const Input& input : inputs_) key.add(input.kind, input.type);
  for (const Total& total : totals_) key.add(total.fold, total.results.size());
  const auto write = [&] {
    std::string named = specialization(kernel, arguments);
    named.insert(named.find('<') + 1, "Body, ");
    return DeviceKernel::Source{
        text(kernel, "_", function_.name),
        text("#include \"", header, "\"\n", function_.source, "\n", write_body(), "using Main = ", named, ";")};
  };
  return {key, write};
}

void Nest::launch(const DeviceKernel& kernel, DeviceKernel::Extent grid, DeviceKernel::Extent block, Walk walk,
                  int64_t first_kept, int64_t vector_axis, int64_t width) const {
  std::array<const Dimension*, kMostAxes> axes{};
  for (int64_t i = 0; i < reduced.size() && first_kept > 0; ++i) axes[i] = &reduced[i];
  for (int64_t i = 0; i < kept.size(); ++i) axes[first_kept + i] = &kept[i];
  for (int64_t i = 0; i < kMostAxes; ++i)
    walk.axes[i] = axis_of(axes[i] == nullptr ? 1 : axes[i]->size / (i == vector_axis ? width : 1));

  alignas(uint64_t) std::array<std::byte, kMostParameterBytes> parameters;
  size_t used = 0;
  const auto put = [&](const void* bytes, size_t count) {
    check(used + count <= parameters.size(), "a kernel cannot take as many as ", inputs_.size(), " arguments");
    std::memcpy(parameters.data() + used, bytes, count);
    used += count;
  };
  put(&walk, sizeof(walk));
  for (int64_t operand = 0; operand < operands.size(); ++operand) {
    Stepper stepper{operands[operand].origin, {}};
    for (int64_t i = 0; i < kMostAxes; ++i) stepper.steps[i] = axes[i] != nullptr ? axes[i]->steps[operand] : 0;
    put(&stepper, sizeof(stepper));
  }
  for (const Input& input : inputs_) put(input.words.data(), input.word_count * sizeof(uint64_t));
  // The device's array of words can't be empty.
  const uint64_t spare = 0;
  put(&spare, sizeof(spare));
  kernel.launch(grid, block, parameters.data(), used);
}

}  // namespace rushlight::cuda
