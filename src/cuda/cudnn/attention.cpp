// The library has no operation for causal attention or for the backward pass. It recognises the graphs below step for
// step, so even a product with 1 or a copy must stay. The simulation asks the installed library whether it does.
#include "cuda/cudnn/attention.h"

#include <atomic>
#include <limits>

#include "cuda/convert.h"
#include "cuda/cudnn/fusion.h"
#include "cuda/plan_cache.h"
#include "cuda/runtime/memory.h"
#include "cuda/runtime/settings.h"

namespace rushlight::cuda {
namespace {

using Array = Fusion::Array;

// Rows of 16-bit floats must start at multiples of this many.
constexpr int64_t kGranule = Fusion::kAlignment / 2;

// The library's one statistic is the logarithm of the softmax's denominator, which serves as a shift with a share of 1.
constexpr DeviceFunction kSplitStatistic{
    "split_statistic", "inline void split_statistic(float& shift, float& share, float x) { shift = x; share = 1; }"};
constexpr DeviceFunction kJoinStatistics{
    "join_statistics", "inline void join_statistics(float& y, float shift, float share) { y = shift - log(share); }"};

std::atomic<int64_t> passes{0};

/// The strides, if the library can use the array where it lies.
std::optional<Dims> usable_strides(const Strided& array) {
  if (alignment_of(array.data, Fusion::kAlignment) < Fusion::kAlignment || array.strides[3] != 1) return std::nullopt;
  Dims strides(array.strides);
  for (int64_t dim = 2; dim >= 0; --dim) {
    if (array.sizes[dim] == 1) strides[dim] = product(array.sizes.from(dim + 1));
    if (strides[dim] < array.sizes[3] || strides[dim] % kGranule != 0) return std::nullopt;
  }
  return extent(array.sizes, strides) <= INT32_MAX ? std::optional(strides) : std::nullopt;
}

/// [batch, heads, positions, features] as the library needs it. It is a copy if it must be.
class Operand {
 public:
  /// Without `wanted` strides, any that are usable do.
  static Operand read(const Tensor& tensor, Ints wanted = {}) {
    Operand operand(tensor, Opened::read(tensor), wanted);
    if (operand.copy_.data() != nullptr) copy_strided(tensor.sizes(), operand.array(), operand.opened_);
    return operand;
  }
  static Operand write(const Tensor& tensor) { return {tensor, Opened::write(tensor), {}}; }

  Strided array() const { return {copy_.data() != nullptr ? copy_.data() : opened_.data(), sizes_, strides_, dtype_}; }
  void finish() const {
    if (copy_.data() != nullptr) copy_strided(sizes_, opened_, array());
  }

 private:
  Operand(const Tensor& tensor, Opened opened, Ints wanted)
      : opened_(std::move(opened)), sizes_(tensor.sizes()), dtype_(tensor.dtype()) {
    const std::optional<Dims> own = usable_strides(opened_);
    strides_ = !wanted.empty() ? Dims(wanted) : own ? *own : contiguous_strides(sizes_);
    if (!own || Ints(*own) != Ints(strides_)) copy_ = Scratch(extent(sizes_, strides_) * itemsize(dtype_));
  }

  Opened opened_;
  Ints sizes_;
  DType dtype_;
  Dims strides_;
  Scratch copy_;
};

/// A dense float32 array for one call.
class Temporary {
 public:
  explicit Temporary(Ints sizes)
      : sizes_(sizes), strides_(contiguous_strides(sizes)), memory_(product(sizes) * itemsize(DType::Float32)) {}
  Strided array() const { return {memory_.data(), sizes_, strides_, DType::Float32}; }

 private:
  Dims sizes_;
  Dims strides_;
  Scratch memory_;
};

Dims with_last(Ints sizes, int64_t last) { return {sizes[0], sizes[1], sizes[2], last}; }

class Transposed {
 public:
  explicit Transposed(const Operand& operand)
      : whole_(operand.array()), sizes_(last_two_swapped(whole_.sizes)), strides_(last_two_swapped(whole_.strides)) {}
  Strided array() const { return {whole_.data, sizes_, strides_, whole_.dtype}; }

 private:
  Strided whole_;
  Dims sizes_;
  Dims strides_;
};

/// The graph of one pass, with the arrays that both passes have.
class PassGraph {
 public:
  enum Slot : uint8_t {
    Query,
    KeyTransposed,
    Value,  ///< transposed in the backward pass
    Output,
    Statistic,
    // The backward pass alone has these.
    Grad,
    OfQuery,
    OfKey,
    OfValue,
    Means,
    WideOfQuery,
  };
  /// The numbers follow the arrays, in this order. Each is declared only if it is used.
  static SmallVector<float, 3> numbers(double scale, bool is_causal, bool is_backward) {
    SmallVector<float, 3> all{static_cast<float>(scale)};
    if (is_causal) all.push_back(-std::numeric_limits<float>::infinity());
    if (is_backward) all.push_back(1);
    return all;
  }

  PassGraph(List<Strided> arrays, bool is_causal) : dtype_(arrays[Query].dtype) {
    for (const Strided& array : arrays) at_.push_back(graph_.stored(array.dtype, array.sizes, array.strides));
    scale_ = graph_.number(4);
    if (is_causal) hidden_ = graph_.number(4);
    score_shape_ = with_last(arrays[Query].sizes, arrays[KeyTransposed].sizes[3]);
    row_shape_ = with_last(arrays[Query].sizes, 1);
  }

  Fusion forward() && {
    const Array scores = visible(scaled_scores());
    const Array largest = graph_.reduce(graph_.inner(row_shape_), CUDNN_REDUCE_TENSOR_MAX, scores);
    const Array powers = graph_.apply(CUDNN_POINTWISE_EXP, {graph_.apply(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Array total = graph_.reduce(graph_.inner(row_shape_), CUDNN_REDUCE_TENSOR_ADD, powers);
    graph_.apply(at_[Statistic], CUDNN_POINTWISE_ADD, {largest, graph_.apply(CUDNN_POINTWISE_LOG, {total})});
    const Array weights = graph_.apply(graph_.inner(score_shape_, dtype_), CUDNN_POINTWISE_DIV, {powers, total});
    graph_.multiply(at_[Output], weights, at_[Value]);
    return std::move(graph_);
  }

  Fusion backward() && {
    const Array one = graph_.number(4);
    const Array terms = graph_.apply(CUDNN_POINTWISE_MUL, {at_[Grad], at_[Output]});
    const Array sums = graph_.reduce(graph_.inner(row_shape_), CUDNN_REDUCE_TENSOR_ADD, terms);
    graph_.apply(at_[Means], CUDNN_POINTWISE_MUL, {sums, one});

    const Array shifted = graph_.apply(CUDNN_POINTWISE_SUB, {scaled_scores(), at_[Statistic]});
    const Array weights = graph_.apply(CUDNN_POINTWISE_EXP, {visible(shifted)});
    mix_queries(at_[OfValue], weights, at_[Grad]);

    const Array of_weights = graph_.multiply(graph_.inner(score_shape_), at_[Grad], at_[Value]);
    const Array centred = graph_.apply(CUDNN_POINTWISE_SUB, {of_weights, at_[Means]});
    const Array of_scores = graph_.apply(CUDNN_POINTWISE_MUL, {centred, weights});
    const Array of_products = graph_.apply(CUDNN_POINTWISE_MUL, {of_scores, scale_});
    mix_queries(at_[OfKey], of_products, at_[Query]);
    graph_.multiply(at_[WideOfQuery], of_products, graph_.transposed(at_[KeyTransposed], dtype_));
    graph_.apply(at_[OfQuery], CUDNN_POINTWISE_IDENTITY, {at_[WideOfQuery]});
    return std::move(graph_);
  }

 private:
  Array scaled_scores() {
    const Array products = graph_.multiply(graph_.inner(score_shape_), at_[Query], at_[KeyTransposed]);
    return graph_.apply(CUDNN_POINTWISE_MUL, {products, scale_});
  }

  Array visible(const Array& scores) { return hidden_ ? graph_.lower_triangle(scores, *hidden_) : scores; }

  /// to = scores.mT @ rows, summed over the heads that share a key's head
  void mix_queries(const Array& to, const Array& scores, const Array& rows) {
    const Array by_key = graph_.transposed(scores, dtype_);
    if (to.sizes[1] == rows.sizes[1]) {
      graph_.multiply(to, by_key, rows);
    } else {
      const Array of_each_head = graph_.inner(with_last(by_key.sizes, rows.sizes[3]), dtype_);
      graph_.reduce(to, CUDNN_REDUCE_TENSOR_ADD, graph_.multiply(of_each_head, by_key, rows));
    }
  }

  Fusion graph_;
  DType dtype_;
  std::vector<Array> at_;
  Array scale_{};
  std::optional<Array> hidden_;
  Dims score_shape_;
  Dims row_shape_;
};

bool try_run(List<Strided> arrays, Args args) {
  const bool is_causal = args[7].as<bool>();
  const bool is_backward = arrays.size() > PassGraph::Grad;
  const DType dtype = arrays[PassGraph::Query].dtype;
  PlanCache<GraphPlan>::Key key{static_cast<int64_t>(dtype), is_causal};
  SmallVector<const void*, 16> addresses;
  for (const Strided& array : arrays) {
    key.extend(array.sizes);
    key.extend(array.strides);
    addresses.push_back(array.data);
  }
  const auto numbers = PassGraph::numbers(args[6].as<double>(), is_causal, is_backward);
  for (const float& number : numbers) addresses.push_back(&number);

  try {
    const Session session;
    // The session's lock guards its device's cache.
    static auto* const caches = new std::array<PlanCache<GraphPlan>, kMostDevices>;
    GraphPlan& plan = (*caches)[current_device()].find(key, [&] {
      PassGraph graph(arrays, is_causal);
      // Timing would compile every candidate.
      const EnginePolicy policy{.allows_tensor_cores = true, .is_deterministic = !is_backward, .benchmarks = false};
      return (is_backward ? std::move(graph).backward() : std::move(graph).forward()).plan(policy);
    });
    if (!plan.try_run(session, addresses)) return false;
  } catch (const Error&) {
    // The other route needs neither this library nor its workspace, and reports any fault of the device.
    return false;
  }
  ++passes;
  return true;
}

bool suits_library(Args args) {
  const Tensor& query = args[0].tensor();
  const Tensor& value = args[2].tensor();
  // The library promises nothing for a query whose mask hides every key, and its dropout is not our generator's.
  if (query.itemsize() != 2 || args[3].is_tensor() || args[5].as<double>() != 0) return false;
  // Each shape is compiled anew, and decoding has another at every step.
  if (query.size(2) == 1) return false;
  // One key leaves nothing to fuse, and PyTorch does not trust the library with it.
  if (value.size(2) == 1) return false;
  // A fused kernel may hide scores, or find the largest, before it scales them.
  if (!(args[6].as<double>() > 0)) return false;
  const int generation = properties(current_device()).major;
  const int64_t widest = std::max(query.size(3), value.size(3));
  const int64_t most_rows = query.size(0) * query.size(1) * std::max(query.size(2), value.size(2));
  return generation >= 8 && query.size(3) % kGranule == 0 && value.size(3) % kGranule == 0 &&
         widest <= (generation == 9 ? 256 : 128) && most_rows <= INT32_MAX / widest && has_recent_cudnn();
}

/// On sm_90 the backward kernel takes 128 keys at a time, and if exactly half of the last ones exist, it scores the
/// others 0. A query that sees them, and whose own scores all lie below about -89, then gets a gradient of NaN.
bool sees_absent_keys(Args args) {
  const int64_t queries = args[0].tensor().size(2);
  const int64_t keys = args[1].tensor().size(2);
  return properties(current_device()).major == 9 && keys % 128 == 64 && (!args[7].as<bool>() || queries > keys);
}

Tensor column_of(const Tensor& statistics, int64_t column) {
  return statistics.alias(with_last(statistics.sizes(), 1), statistics.strides(),
                          statistics.offset() + column * statistics.stride(3));
}

}  // namespace

bool try_fused_attention(TensorList results, Args args) {
  if (!suits_library(args)) return false;
  const Operand query = Operand::read(args[0].tensor());
  const Operand key = Operand::read(args[1].tensor());
  const Operand value = Operand::read(args[2].tensor());
  const Operand output = Operand::write(results[0]);
  const Temporary statistic(with_last(results[0].sizes(), 1));
  if (!try_run({query.array(), Transposed(key).array(), value.array(), output.array(), statistic.array()}, args))
    return false;
  output.finish();
  const Tensor shift = column_of(results[1], 0);
  const Tensor share = column_of(results[1], 1);
  for_each_element(kSplitStatistic, shift.sizes(), {Opened::write(shift), Opened::write(share)}, {statistic.array()});
  return true;
}

bool try_fused_attention_backward(TensorList results, Args args) {
  if (!suits_library(args) || sees_absent_keys(args)) return false;
  // Blocks add into the queries' gradient in any order, although the engines' notes do not say so.
  if (settings.is_deterministic || settings.cudnn_is_deterministic) return false;
  const Operand query = Operand::read(args[0].tensor());
  const Operand key = Operand::read(args[1].tensor());
  const Operand value = Operand::read(args[2].tensor());
  const Operand output = Operand::read(args[9].tensor());
  // Some engines read both with one set of strides.
  const Operand grad = Operand::read(args[8].tensor(), output.array().strides);
  const Tensor shift = column_of(args[10].tensor(), 0);
  const Tensor share = column_of(args[10].tensor(), 1);
  const Temporary statistic(shift.sizes());
  for_each_element(kJoinStatistics, shift.sizes(), {statistic.array()}, {Opened::read(shift), Opened::read(share)});

  const std::array gradients{Operand::write(results[0]), Operand::write(results[1]), Operand::write(results[2])};
  const Temporary means(shift.sizes());
  const Temporary wide_of_query(results[0].sizes());
  if (!try_run({query.array(), Transposed(key).array(), Transposed(value).array(), output.array(), statistic.array(),
                grad.array(), gradients[0].array(), gradients[1].array(), gradients[2].array(), means.array(),
                wide_of_query.array()},
               args))
    return false;
  for (const Operand& gradient : gradients) gradient.finish();
  return true;
}

int64_t fused_attention_count() { return passes; }

}  // namespace rushlight::cuda
