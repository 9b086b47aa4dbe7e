// Sizes reach operators as plain numbers, so no one run shows which of them follow a dynamic axis. The program is run
// at many sizes, most of them without computing anything, and the numbers that differ are explained by the sizes.
#include "graph/trace.h"

#include <algorithm>
#include <numeric>

#include "dispatch/modes.h"
#include "graph/interpret.h"
#include "graph/tracing/generalizing.h"
#include "graph/tracing/hollow.h"
#include "ops/arithmetic.h"
#include "ops/closeness.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/dim_range.h"
#include "ops/extremes.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"

namespace rushlight::graph {
namespace {

/// A size for each name of a dynamic axis, and then a recording's `counts`.
using Point = Dims;
using Work = Recorder::Work;

// Programs and operators take shortcuts for sizes below this, so those are judged by their results.
constexpr int64_t kLeastOrdinary = 2;
// Far sizes find paths for long inputs. What the program computes from sizes alone, such as a mask, is really computed,
// so they are only tried while the inputs stay small.
constexpr int64_t kFarSize = 1201;
constexpr int64_t kFarthestBound = 8192;
constexpr int64_t kMostFarElements = 1 << 16;
constexpr int64_t kJointProbes = 6;
// Each costs some thirty runs.
constexpr int64_t kMostCounts = 32;

/// Neighbours, which tell roundings apart, and multiples, for programs that need them.
Dims sizes_to_probe(int64_t size) {
  Dims sizes{
      0,        1,        2,           3, 5, size / 4, size / 2, size / 4 * 3, size / 2 * 3, 2 * size, 2 * size + 1,
      3 * size, 4 * size, 4 * size + 3};
  for (const int64_t change : {-32, -16, -3, -2, -1, 1, 2, 3, 5, 7, 12, 16, 32, 64, 97}) sizes.push_back(size + change);
  return sizes;
}

/// With two beyond the largest bound of a slice, as `x[:, -2048:]` only begins to cut there.
Dims far_sizes(const Graph& graph) {
  int64_t largest = 0;
  for (const Step& step : graph.steps) {
    if (step.name() != "_subscript") continue;
    for (const int64_t bound : step.arguments[1].literal().ints()) {
      if (bound >= -kFarthestBound && bound <= kFarthestBound) largest = std::max(largest, std::abs(bound));
    }
  }
  return {kFarSize, largest + 3, largest + 8};
}

bool agree(const Tensor& replayed, const Tensor& expected, bool in_values) {
  if (replayed.dtype() != expected.dtype() || replayed.sizes() != expected.sizes()) return false;
  if (!in_values || expected.numel() == 0 || expected.device().type == DeviceType::Meta) return true;
  if (!is_inexact(expected.dtype())) return ops::equal(replayed, expected).item().to<bool>();
  // Other sizes and strides may lead to other kernels, which round otherwise.
  const double tolerance = itemsize(real_dtype(expected.dtype())) < 4 ? 3e-2 : 1e-3;
  const auto largest = ops::amax(ops::where(ops::isfinite(expected), ops::abs(expected), 0)).item().to<double>();
  return ops::allclose(replayed, expected, 0.0, tolerance * largest, true).item().to<bool>();
}

class Tracing {
 public:
  Tracing(Program program, const std::vector<NamedTensor>& examples, const TraceOptions& options)
      : program_(program), examples_(examples), options_(options), recorder_(options) {
    for (const DynamicAxis& axis : options.axes) {
      const auto& [input, tensor] = examples[axis.input];
      const int64_t symbol = std::ranges::find(names_, axis.name) - names_.begin();
      if (symbol == std::ssize(names_)) {
        names_.push_back(axis.name);
        example_.push_back(tensor.size(axis.dim));
      }
      check<ErrorKind::Value>(example_[symbol] == tensor.size(axis.dim), "the axis '", axis.name, "' has the size ",
                              example_[symbol], ", but ", tensor.size(axis.dim), " in dimension ", axis.dim, " of ",
                              input);
      symbols_.push_back(symbol);
    }
    named_count_ = example_.size();
  }

  Graph run() {
    reference_ = record_example();
    add_counts();
    if (!names_.empty()) return with_dynamic_axes();
    confirm(reference_.graph, example_, reference_);
    return std::move(reference_.graph);
  }

 private:
  /// The axes that have to change together, by the same amount. The first leads.
  using Direction = Dims;

  struct Range {
    int64_t least = 0;
    int64_t most = INT64_MAX;
  };

  /// The examples, cut or repeated to the sizes.
  std::vector<NamedTensor> inputs_at(const Point& point, Work work) const {
    std::vector<NamedTensor> inputs = examples_;
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const DynamicAxis& axis = options_.axes[i];
      Tensor& x = inputs[axis.input].tensor;
      Dims sizes(x.sizes());
      if (std::exchange(sizes[axis.dim], point[symbols_[i]]) == point[symbols_[i]]) continue;
      if (work == Work::ShapesOnly) {
        x = hollow(sizes, contiguous_strides(sizes), x.dtype(), x.device());
      } else if (x.numel() == 0) {
        x = ops::zeros(sizes, x.dtype(), x.device());
      } else {
        const Tensor places = ops::arange(0, sizes[axis.dim], 1, DType::Int64, x.device());
        x = ops::index_select(x, axis.dim, ops::remainder(places, x.size(axis.dim)));
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      Tensor& x = inputs[i].tensor;
      const Dims strides = dense_strides_like(x.sizes(), examples_[i].tensor.strides());
      const Tensor source = std::exchange(x, hollow(x.sizes(), strides, x.dtype(), x.device()));
      if (work == Work::ShapesOnly) continue;
      x = Tensor::empty_strided(x.sizes(), strides, x.dtype(), x.device());
      ops::copy.in_place(x, source);
    }
    return inputs;
  }

  /// Nothing if the program refuses the inputs.
  std::optional<Recording> attempt(Program program, const std::vector<NamedTensor>& inputs, Work work,
                                   Ints counts = {}) {
    try {
      return recorder_.run(program, inputs, work, counts);
    } catch (const TraceError&) {
      throw;
    } catch (const std::exception& error) {
      refusal_ = error.what();
      return std::nullopt;
    }
  }

  bool is_count(int64_t symbol) const { return symbol >= named_count_; }

  std::optional<Recording> probe(const Point& point) {
    if (std::ranges::min(point) < 0) return std::nullopt;
    return attempt(program_, inputs_at(point, Work::ShapesOnly), Work::ShapesOnly, Ints(point).from(named_count_));
  }

  /// Each length that values decide is one more axis, whose sizes the probes choose.
  void add_counts() {
    const std::vector<Site>& sites = reference_.counted_at;
    if (std::ssize(sites) > kMostCounts) {
      throw TraceError(sites.back(), text("is the last of ", sites.size(),
                                          " places where values decide a shape, but a graph can follow ", kMostCounts));
    }
    for (const Site& site : sites) names_.push_back(text("(the number picked at ", site.place, ")"));
    example_.extend(reference_.counts);
    center_ = example_;
    ranges_.resize(names_.size());
  }

  /// Two calls must do the same, even on other values. That finds state, and computations that bypass the operators.
  Recording record_example() {
    std::vector<NamedTensor> others = inputs_at(example_, Work::All);
    for (const NamedTensor& other : others) {
      const Tensor& x = other.tensor;
      const Dims all = ops::dims_between(0, x.dim());
      ops::copy.in_place(x, is_inexact(x.dtype()) ? ops::flip(x, all) * 0.75 : ops::flip(x, all));
    }
    // The first call may also fill caches.
    std::optional<Recording> earlier = attempt(program_, others, Work::All);
    const auto on_example = [&] { return recorder_.run(program_, inputs_at(example_, Work::All)); };
    Recording recording = on_example();
    const auto compare = [&] { return first_difference(*earlier, recording, !recording.counts.empty()); };
    if (earlier && !compare()) return recording;
    for (size_t i = 0; earlier && i < others.size(); ++i) others[i].tensor = ops::clone(others[i].tensor);
    earlier = earlier ? recorder_.run(program_, others) : std::move(recording);
    recording = on_example();
    if (const std::optional<Difference> difference = compare()) {
      throw TraceError(difference->site,
                       text("does not do the same on every call: a later one had ", difference->description,
                            ". A graph cannot follow Python's state, or what is computed outside the operators."));
    }
    return recording;
  }

  Point moved(Point point, const Direction& direction, int64_t size) const {
    const int64_t change = size - center_[direction[0]];
    for (const int64_t symbol : direction) point[symbol] += change;
    return point;
  }

  bool can_move(const Direction& direction) {
    const int64_t size = center_[direction[0]];
    return std::ranges::any_of(Dims{size + 1, size - 1, 2 * size, size / 2, size + 32}, [&](int64_t other) {
      return other != size && other >= kLeastOrdinary && probe(moved(center_, direction, other));
    });
  }

  /// Axes of different names may still be bound to each other, as a batch is to its labels, or as a mask's length is
  /// the sum of two others. Empty for a count that can only be what it is.
  Direction direction_for(int64_t symbol) {
    if (can_move({symbol})) return {symbol};
    const std::string refusal = refusal_;
    const auto dim_of = [&](int64_t name) {
      return is_count(name) ? -1 : options_.axes[std::ranges::find(symbols_, name) - symbols_.begin()].dim;
    };
    Direction aligned{symbol};
    Direction equals{symbol};
    Direction all{symbol};
    for (int64_t other = 0; other < center_.size(); ++other) {
      if (other == symbol) continue;
      all.push_back(other);
      if (center_[other] != center_[symbol]) continue;
      equals.push_back(other);
      if (dim_of(other) == dim_of(symbol)) aligned.push_back(other);
    }
    const auto trimmed = [&](Direction direction) {
      for (int64_t i = direction.size() - 1; i > 0 && direction.size() > 2; --i) {
        Direction smaller = direction;
        smaller.erase(i);
        if (can_move(smaller)) direction = smaller;
      }
      return direction;
    };
    if (aligned.size() > 1 && can_move(aligned)) return trimmed(aligned);
    if (equals.size() > aligned.size() && can_move(equals)) return trimmed(equals);
    for (const int64_t other : Ints(all).from(1)) {
      if (can_move({symbol, other})) return {symbol, other};
    }
    if (all.size() > 2 && can_move(all)) return trimmed(all);
    if (is_count(symbol)) return {};
    throw TraceError({}, text("fails when the dynamic axis '", names_[symbol], "' has another size than ",
                              center_[symbol], ":\n", refusal));
  }

  void find_directions() {
    directions_.clear();
    for (int64_t symbol = 0; symbol < center_.size(); ++symbol) {
      const auto covers = [&](const Direction& direction) { return std::ranges::count(direction, symbol) > 0; };
      if (std::ranges::any_of(directions_, covers)) continue;
      if (Direction direction = direction_for(symbol); !direction.empty()) directions_.push_back(std::move(direction));
    }
  }

  /// Moves the center away from the sizes that are not ordinary.
  void leave_small_sizes() {
    for (const Direction& direction : directions_) {
      int64_t least = kLeastOrdinary;
      for (const int64_t symbol : direction) least = std::min(least, center_[symbol]);
      center_ = moved(center_, direction, center_[direction[0]] + kLeastOrdinary - least);
    }
    if (Ints(center_) != example_) find_directions();
  }

  enum class Verdict : uint8_t { Same, Different, Refused };

  Verdict measure(const Point& point) {
    std::optional<Recording> recording;
    try {
      // No values can be made to give a count, so small counts are judged like any other.
      const auto is_ordinary = [](int64_t size) { return size >= kLeastOrdinary; };
      if (std::ranges::all_of(Ints(point).first(named_count_), is_ordinary)) recording = probe(point);
    } catch (const TraceError& error) {
      other_path_ = error;
      return Verdict::Different;
    }
    if (!recording) return Verdict::Refused;
    if (const std::optional<Difference> found = first_difference(reference_, *recording, true)) {
      other_path_ =
          TraceError(found->site, text("takes another path at the sizes ", describe(point), " than at ",
                                       describe(center_), ": it has ", found->description,
                                       ". A graph cannot follow a branch or a loop that depends on such a size."));
      return Verdict::Different;
    }
    runs_.emplace_back(recording->graph);
    return Verdict::Same;
  }

  /// Probes outwards, and returns the last size before the program takes another path, if it does.
  std::optional<int64_t> explore(const Direction& direction, Ints sizes, Dims& good) {
    int64_t last = center_[direction[0]];
    for (int64_t size : sizes) {
      const Verdict verdict = measure(moved(center_, direction, size));
      if (verdict == Verdict::Same) good.push_back(last = size);
      if (verdict != Verdict::Different) continue;
      while (std::abs(size - last) > 1) {
        const int64_t middle = std::midpoint(last, size);
        const bool is_same = measure(moved(center_, direction, middle)) == Verdict::Same;
        (is_same ? last : size) = middle;
        if (is_same) good.push_back(middle);
      }
      return last;
    }
    return std::nullopt;
  }

  /// The sizes at which the program does as at the center.
  Dims explore(const Direction& direction) {
    const int64_t symbol = direction[0];
    const int64_t center = center_[symbol];
    Dims sizes = sizes_to_probe(center);
    for (const int64_t far : far_sizes(reference_.graph)) {
      if (far <= 4 * center) continue;
      int64_t elements = 0;
      for (const NamedTensor& input : inputs_at(moved(center_, direction, far), Work::ShapesOnly))
        elements += input.tensor.numel();
      if (elements <= kMostFarElements) sizes.push_back(far);
    }
    std::ranges::sort(sizes);
    Dims below;
    Dims above;
    for (int64_t i = 0; i < sizes.size(); ++i) {
      if (i > 0 && sizes[i] == sizes[i - 1]) continue;
      if (sizes[i] < center) below.insert(0, sizes[i]);
      if (sizes[i] > center) above.push_back(sizes[i]);
    }
    Dims good;
    ranges_[symbol].least = explore(direction, below, good).value_or(0);
    ranges_[symbol].most = explore(direction, above, good).value_or(INT64_MAX);
    // Only the inputs' sizes are checked when the graph runs.
    const bool is_limited = ranges_[symbol].least > 0 || ranges_[symbol].most < INT64_MAX;
    if (is_limited && (good.size() < 2 || is_count(symbol))) throw TraceError(other_path_);
    if (good.size() >= 2) return good;
    throw TraceError({}, text("runs at too few sizes of the dynamic axis '", names_[symbol],
                              "' to show what follows it:\n", refusal_));
  }

  /// Changes all the axes at once, which tells a sum from a product. Returns one such point, or else the center.
  Point explore_jointly(std::vector<Dims> good) {
    for (size_t i = 0; i < good.size(); ++i) {
      std::ranges::sort(good[i]);
      while (good[i].size() > 2 && good[i].back() > 2 * center_[directions_[i][0]] + 5) good[i].pop_back();
    }
    Point found = center_;
    for (int64_t round = 0; round < (good.size() > 1 ? kJointProbes : 1); ++round) {
      Point point = center_;
      for (size_t i = 0; i < good.size(); ++i) {
        const auto index = static_cast<int64_t>(i);
        const int64_t last = good[i].size() - 1;
        // The smallest sizes, then opposite extremes, and then a mixture.
        const int64_t choice = round == 0 ? 0 : round < 3 ? (round + index) % 2 * last : round * (index + 2) + index;
        point = moved(point, directions_[i], good[i][choice % (last + 1)]);
      }
      const Verdict verdict = measure(point);
      if (verdict == Verdict::Different) throw TraceError(other_path_);
      if (verdict == Verdict::Same && Ints(found) == center_) found = point;
    }
    return found;
  }

  Graph with_dynamic_axes() {
    find_directions();
    leave_small_sizes();
    // Without values like the probes, since some arguments tell of hidden layouts.
    reference_ = recorder_.run(program_, inputs_at(center_, Work::ShapesOnly), Work::ShapesOnly,
                               Ints(center_).from(named_count_));
    runs_.emplace_back(reference_.graph);
    std::vector<Dims> good;
    for (const Direction& direction : directions_) good.push_back(explore(direction));
    const Point further = explore_jointly(good);
    Graph graph = reference_.graph;
    generalize(graph, runs_, options_.axes);

    if (const std::optional<Recording> real = attempt(program_, inputs_at(further, Work::All), Work::All))
      confirm(graph, further, *real);
    for (const Direction& direction : directions_) judge_small_sizes(graph, direction);
    judge_ones_together(graph);
    // Last, so that whatever the program keeps from a call is from the example.
    confirm(graph, example_, recorder_.run(program_, inputs_at(example_, Work::All)));
    for (size_t i = 0; i < symbols_.size(); ++i) {
      Axis& axis = graph.variables[graph.inputs[options_.axes[i].input]].axes[options_.axes[i].dim];
      axis.least = std::min(ranges_[symbols_[i]].least, example_[symbols_[i]]);
      axis.most = ranges_[symbols_[i]].most;
    }
    return graph;
  }

  void judge_small_sizes(const Graph& graph, const Direction& direction) {
    Range& range = ranges_[direction[0]];
    for (int64_t size = kLeastOrdinary - 1; size >= range.least && !is_count(direction[0]); --size) {
      const Point point = moved(center_, direction, size);
      if (std::ranges::min(Ints(point).first(named_count_)) < 0) return;
      const std::optional<Recording> real = attempt(program_, inputs_at(point, Work::All), Work::All);
      if (real && !replays(graph, point, *real)) range.least = size + 1;
    }
  }

  /// A program may have a path for a single element, which no one axis reaches.
  void judge_ones_together(const Graph& graph) {
    Point point = center_;
    Dims leaders;
    for (const Direction& direction : directions_) {
      if (is_count(direction[0]) || ranges_[direction[0]].least > 1) continue;
      const Point smaller = moved(point, direction, 1);
      if (std::ranges::min(Ints(smaller).first(named_count_)) < 0) continue;
      point = smaller;
      leaders.push_back(direction[0]);
    }
    if (leaders.size() < 2) return;
    const std::optional<Recording> real = attempt(program_, inputs_at(point, Work::All), Work::All);
    if (!real || replays(graph, point, *real)) return;
    ranges_[std::ranges::max(leaders, {}, [&](int64_t symbol) { return example_[symbol]; })].least = kLeastOrdinary;
  }

  bool replays(const Graph& graph, const Point& point, const Recording& real) {
    const auto replay = [&](TensorList inputs) {
      std::vector<Datum> values(inputs.begin(), inputs.end());
      for (size_t i = values.size(); i < graph.inputs.size(); ++i) {
        const std::string& name = graph.variables[graph.inputs[i]].name;
        values.emplace_back(std::ranges::find(options_.weights, name, &NamedTensor::name)->tensor);
      }
      // The graph has autocast's conversions as steps.
      const InsideOperator as_recorded(true);
      Outcome outcome;
      for (const Datum& output : interpret(graph, std::move(values))) outcome.tensors.push_back(as_tensor(output));
      return outcome;
    };
    refusal_.clear();
    const std::optional<Recording> replayed = attempt(replay, inputs_at(point, Work::All), Work::All);
    const auto same = [&](const Tensor& a, const Tensor& b) { return agree(a, b, !real.is_random); };
    return replayed && real.outcome.rest == reference_.outcome.rest &&
           std::ranges::equal(replayed->outcome.tensors, real.outcome.tensors, same);
  }

  void confirm(const Graph& graph, const Point& point, const Recording& real) {
    if (replays(graph, point, real)) return;
    throw TraceError({}, text("gives other results than its graph", names_.empty() ? "" : " at the sizes ",
                              describe(point), refusal_.empty() ? "" : ", which fails: ", refusal_, ". ",
                              Ints(point) == center_ ? "It may compute something outside the operators."
                                                     : "It may treat these sizes in a way of their own."));
  }

  std::string describe(const Point& point) const {
    std::string out;
    for (int64_t i = 0; i < point.size(); ++i) out += text(i > 0 ? ", " : "", names_[i], "=", point[i]);
    return out;
  }

  Program program_;
  const std::vector<NamedTensor>& examples_;
  const TraceOptions& options_;
  Recorder recorder_;

  std::vector<std::string> names_;
  int64_t named_count_ = 0;
  std::vector<int64_t> symbols_;  // for each axis, which name it has
  Point example_;
  Point center_;
  Recording reference_;  // at the center
  std::vector<Direction> directions_;
  std::vector<Range> ranges_;
  std::vector<Measurements> runs_;

  // The latest of each, for messages.
  std::string refusal_;
  TraceError other_path_{{}, ""};
};

}  // namespace

Graph trace(Program program, const std::vector<NamedTensor>& examples, const TraceOptions& options) {
  const GradMode no_grad(false);
  for (const auto& [name, tensor] : examples)
    check<ErrorKind::NotImplemented>(!tensor.is_sparse(), "a graph cannot take a sparse tensor, but ", name, " is one");
  return Tracing(program, examples, options).run();
}

}  // namespace rushlight::graph
