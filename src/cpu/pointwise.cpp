#include "cpu/pointwise.h"

#include <algorithm>

#include "core/complex.h"
#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/lanes.h"
#include "cpu/pointwise_choice.h"
#include "cpu/sweep.h"
#include "dispatch/pointwise.h"

namespace rushlight::cpu {
namespace {

constexpr int kMostInputs = Loop::kMostOperands - 1;
// Operands that need converting or gathering pass through buffers of this size, which stay in the L1 cache.
constexpr int64_t kBlockBytes = 4096;
// Results that are streamed wait in one of this size. With four times as much, reads and writes no longer overlap.
constexpr int64_t kStreamedBytes = 1024;
// Over a tile of this many blocks, finding it costs next to nothing.
constexpr int64_t kBlocksInTile = 16;
// From this width on, a call for each row costs less than copying dense rows together,
constexpr int64_t kWideRowBytes = 128;
// and from this one, less than spelling out a broadcast.
constexpr int64_t kWideBroadcastBytes = 512;

/// How the elements of one operand of a tile reach the function.
enum class Route : uint8_t {
  InPlace,
  OnePerRow,  ///< constant along each row, and so repeated
  Buffered,
};

std::vector<BlockFunctions> functions_by_op;
// Here the members for floats are for complex numbers with such parts.
std::vector<BlockFunctions> complex_functions_by_op;

template <class T>
class Evaluation {
 public:
  Evaluation(const Op& op, Args args, DType dtype, BlockFunction function)
      : dtype_(dtype), function_(function), count_(args.size()), yields_bools_(op.has(BoolResult) && kUnit == 1) {
    for (int64_t i = 0; i < count_; ++i) {
      const bool is_single = !args[i].is_tensor() || args[i].tensor().numel() == 1;
      tensors_[i] = is_single ? nullptr : &args[i].tensor();
      if (is_single) repeat(i, single_value(op, args[i]));
    }
  }

  void write_to(const Tensor& out, int64_t cost) {
    bool are_runs = out.numel() <= kGrain && out.numel() * cost <= kGrain;
    bool are_native = true;
    const auto inspect = [&](const Tensor& tensor) {
      are_runs = are_runs && tensor.is_contiguous() && tensor.numel() == out.numel() &&
                 tensor.storage().plain_data() != nullptr;
      are_native = are_native && is_native(tensor.dtype());
    };
    inspect(out);
    for (int64_t i = 0; i < count_; ++i) {
      if (tensors_[i] != nullptr) inspect(*tensors_[i]);
    }
    if (are_runs && (are_native || out.numel() <= kBlock)) {
      write_run(out);
    } else {
      write_by_tiles(out, cost);
    }
  }

 private:
  using Inputs = std::array<const void*, kMostInputs>;
  using Buffer = std::array<std::byte, kBlockBytes>;
  using Routes = std::array<Route, Loop::kMostOperands>;
  static constexpr int64_t kUnit = sizeof(T);
  static constexpr int64_t kBlock = kBlockBytes / kUnit;
  using Single = std::conditional_t<is_16_bit_float<T>, float, std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;
  using Singles = std::array<std::array<Single, kAlignment / sizeof(Single)>, kMostInputs>;

  bool is_native(DType dtype) const { return dtype == dtype_of<T> && dtype == dtype_; }

  /// Arithmetic on 16-bit floats sees a number at full precision. Elsewhere it first takes the operands' dtype.
  Single single_value(const Op& op, const Value& value) const {
    const Scalar number = value.is_tensor() ? value.tensor().item() : value.scalar();
    if (dtype_ == compute_dtype(dtype_) || (is_inexact(dtype_) && !op.has(BoolResult)))
      return number_as<Single>(number);
    Bits128 element{};
    number.store(&element, dtype_);
    return number_as<Single>(Scalar::load(&element, dtype_));
  }

  void repeat(int64_t input, Single value) {
    singles_[input].fill(value);
    inputs_[input] = singles_[input].data();
    repeated_ |= 1U << static_cast<uint32_t>(input);
  }

  /// For small, dense operands, whose loop would take longer to plan than to run.
  void write_run(const Tensor& out) {
    alignas(kAlignment) std::array<Buffer, Loop::kMostOperands> buffers;
    for (int64_t i = 0; i < count_; ++i) {
      if (tensors_[i] == nullptr) continue;
      const Tensor& input = *tensors_[i];
      inputs_[i] = is_native(input.dtype()) ? input.data() : buffers[i].data();
      if (!is_native(input.dtype()))
        gather({buffers[i].data(), kUnit, 0}, {input.data(), input.itemsize(), 0}, input.dtype(), 1, out.numel());
    }
    std::byte* results = is_native(out.dtype()) ? out.data() : buffers.back().data();
    function_(inputs_.data(), repeated_, results, out.numel());
    if (!is_native(out.dtype()))
      scatter({out.data(), out.itemsize(), 0}, {results, kUnit, 0}, out.dtype(), 1, out.numel());
  }

  void write_by_tiles(const Tensor& out, int64_t cost) const {
    SmallVector<Access, Loop::kMostOperands> accesses;
    SmallVector<Strided, Loop::kMostOperands> operands;
    // The output leads the loop, but is opened last.
    operands.push_back({nullptr, {}, {}, out.dtype()});
    for (int64_t i = 0; i < count_; ++i) {
      if (tensors_[i] == nullptr) continue;
      accesses.push_back(Access::read(*tensors_[i]));
      operands.push_back({*tensors_[i], accesses.back()});
    }
    accesses.push_back(Access::write(out));
    operands[0] = {out, accesses.back()};
    const int64_t capacity = std::clamp(grain_for(2 * cost), kBlock, kBlocksInTile * kBlock);
    const Sweep sweep(operands, cost);
    const auto write_panel = [&](const Loop::Tile& panel) { write_tile(panel, operands, sweep); };
    const auto write_panels = [&](const Loop::Tile& tile) { sweep.for_each_panel(tile, write_panel); };
    sweep.for_each_tile(capacity, sweep.is_long() ? Loop::Body(write_panels) : Loop::Body(write_panel));
  }

  void gather(Plane buffer, Plane source, DType source_dtype, int64_t rows, int64_t columns) const {
    if (source_dtype == dtype_ || source_dtype == DType::Bool || dtype_ == dtype_of<T> || !is_floating(dtype_)) {
      converter(dtype_of<T>, source_dtype)(buffer, source, rows, columns);
    } else {
      // An integer that meets a 16-bit float is rounded to it first.
      convert_through_dtype(buffer, dtype_of<T>, source, source_dtype, rows, columns);
    }
  }

  void scatter(Plane target, Plane buffer, DType target_dtype, int64_t rows, int64_t columns) const {
    if (target_dtype == dtype_ || target_dtype == DType::Bool || dtype_ == dtype_of<T>) {
      converter(target_dtype, dtype_of<T>)(target, buffer, rows, columns);
    } else {
      // An output that is wider than the operands still gets results that were rounded or wrapped as theirs would be.
      convert_through_dtype(target, target_dtype, buffer, dtype_of<T>, rows, columns);
    }
  }

  void convert_through_dtype(Plane to, DType to_dtype, Plane from, DType from_dtype, int64_t rows,
                             int64_t columns) const {
    alignas(kAlignment) Buffer rounded;
    const Plane between{rounded.data(), itemsize(dtype_), columns * itemsize(dtype_)};
    converter(dtype_, from_dtype)(between, from, rows, columns);
    converter(to_dtype, dtype_)(to, between, rows, columns);
  }

  Route route_of(const Loop::Tile& tile, Plane plane, DType dtype, bool is_input) const {
    const int64_t row_bytes = tile.columns * kUnit;
    if (is_input && plane.column_step == 0 && row_bytes >= kWideBroadcastBytes) return Route::OnePerRow;
    const bool needs_converting = !is_native(dtype) && (is_input || !yields_bools_ || dtype != DType::Bool);
    if (needs_converting || plane.column_step != kUnit) return Route::Buffered;
    const bool has_no_gaps = tile.rows == 1 || plane.row_step == row_bytes;
    const bool is_wide = row_bytes >= (plane.row_step == 0 ? kWideBroadcastBytes : kWideRowBytes);
    return has_no_gaps || is_wide ? Route::InPlace : Route::Buffered;
  }

  /// For operands that need no buffers.
  void stream_tile(const Loop::Tile& tile) const {
    Inputs inputs = inputs_;
    alignas(kAlignment) std::array<std::byte, kStreamedBytes> results;
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; column += kStreamedBytes / kUnit) {
        for (int64_t i = 0, operand = 0; i < count_; ++i) {
          if (tensors_[i] != nullptr) inputs[i] = tile.planes[++operand].from(row, column).data;
        }
        const int64_t count = std::min(kStreamedBytes / kUnit, tile.columns - column);
        function_(inputs.data(), repeated_, results.data(), count);
        stream_bytes(tile.planes[0].from(row, column).data, results.data(), count * kUnit);
      }
    }
  }

  void write_tile(const Loop::Tile& tile, List<Strided> operands, const Sweep& sweep) const {
    Routes routes;
    bool needs_buffers = false;
    bool is_direct = true;
    for (int64_t i = 0; i < operands.size(); ++i) {
      routes[i] = route_of(tile, tile.planes[i], operands[i].dtype, i > 0);
      needs_buffers = needs_buffers || routes[i] == Route::Buffered;
      is_direct = is_direct && routes[i] == Route::InPlace;
    }
    if (is_direct && sweep.streams(tile)) return stream_tile(tile);
    const bool is_one_block = !needs_buffers || tile.rows * tile.columns <= kBlock;
    const int64_t widest = is_one_block ? tile.columns : std::min(tile.columns, kBlock);
    const int64_t tallest = is_one_block ? tile.rows : kBlock / widest;
    alignas(kAlignment) std::array<Buffer, Loop::kMostOperands> buffers;
    Loop::Tile block;
    for (int64_t column = 0; column < tile.columns; column += widest) {
      block.columns = std::min(widest, tile.columns - column);
      for (int64_t row = 0; row < tile.rows; row += tallest) {
        block.rows = std::min(tallest, tile.rows - row);
        for (int64_t i = 0; i < operands.size(); ++i) {
          const Plane plane = tile.planes[i].from(row, column);
          const int64_t columns = routes[i] == Route::OnePerRow ? 1 : block.columns;
          block.planes[i] = routes[i] == Route::InPlace ? plane : Plane{buffers[i].data(), kUnit, columns * kUnit};
          // A row that is broadcast is still there from the block above.
          if (i > 0 && routes[i] != Route::InPlace && (row == 0 || plane.row_step != 0))
            gather(block.planes[i], plane, operands[i].dtype, block.rows, columns);
        }
        compute(block, routes, operands.size());
        if (routes[0] == Route::Buffered)
          scatter(tile.planes[0].from(row, column), block.planes[0], operands[0].dtype, block.rows, block.columns);
      }
    }
  }

  /// The block's planes hold `T`, in dense rows.
  void compute(const Loop::Tile& block, const Routes& routes, int64_t operand_count) const {
    const bool is_one_run = std::all_of(block.planes.begin(), block.planes.begin() + operand_count,
                                        [&](Plane plane) { return plane.row_step == block.columns * kUnit; });
    Inputs inputs = inputs_;
    uint32_t repeated = repeated_;
    alignas(kAlignment) Singles singles;
    for (int64_t row = 0; row < (is_one_run ? 1 : block.rows); ++row) {
      for (int64_t i = 0, operand = 0; i < count_; ++i) {
        if (tensors_[i] == nullptr) continue;
        inputs[i] = block.planes[++operand].from(row, 0).data;
        if (routes[operand] != Route::OnePerRow) continue;
        singles[i].fill(*static_cast<const std::conditional_t<is_16_bit_float<T>, T, Single>*>(inputs[i]));
        inputs[i] = singles[i].data();
        repeated |= 1U << static_cast<uint32_t>(i);
      }
      function_(inputs.data(), repeated, &block.planes[0].at<T>(row, 0),
                is_one_run ? block.rows * block.columns : block.columns);
    }
  }

  DType dtype_;
  BlockFunction function_;
  int64_t count_;
  bool yields_bools_;  // bytes that are 0 or 1
  uint32_t repeated_ = 0;
  std::array<const Tensor*, kMostInputs> tensors_;  // null for single values
  Inputs inputs_{};
  Singles singles_;
};

/// The narrowest lanes for operands of this dtype, and the function on them.
std::pair<DType, BlockFunction> choose_lanes(const BlockFunctions& functions, DType dtype) {
  if (dtype == DType::Bool && functions.boolean != nullptr) return {dtype, functions.boolean};
  if (dtype == DType::Float16 && functions.float16 != nullptr) return {dtype, functions.float16};
  if (dtype == DType::BFloat16 && functions.bfloat16 != nullptr) return {dtype, functions.bfloat16};
  if (is_inexact(dtype))
    return {compute_dtype(dtype), real_dtype(dtype) == DType::Float64 ? functions.float64 : functions.float32};
  if (dtype == DType::Int8 && functions.int8 != nullptr) return {dtype, functions.int8};
  if (functions.uint8 != nullptr && holds_integers(DType::UInt8, dtype)) return {DType::UInt8, functions.uint8};
  if (functions.int16 != nullptr && holds_integers(DType::Int16, dtype)) return {DType::Int16, functions.int16};
  if (functions.int32 != nullptr && holds_integers(DType::Int32, dtype)) return {DType::Int32, functions.int32};
  return {DType::Int64, functions.int64};
}

void run(const Launch& launch, Args args) {
  const DType dtype = operand_dtype(launch.op, args);
  const ChosenFunction chosen = choose_function(launch.op, args, dtype);
  if (chosen.function == nullptr) fail_not_implemented(dtype);
  const auto evaluate = [&]<class T>() {
    Evaluation<T>(launch.op, args, dtype, chosen.function).write_to(launch.results[0], chosen.cost);
  };
  switch (chosen.lanes) {
    case DType::Bool: return evaluate.operator()<bool>();
    case DType::Int8: return evaluate.operator()<int8_t>();
    case DType::Int16: return evaluate.operator()<int16_t>();
    case DType::Float16: return evaluate.operator()<Half>();
    case DType::BFloat16: return evaluate.operator()<BFloat16>();
    default: return is_complex(dtype) ? visit_complex(dtype, evaluate) : visit_lanes(chosen.lanes, evaluate);
  }
}

void add_functions(std::vector<BlockFunctions>& table, const Op& op, const BlockFunctions& functions) {
  check(op.schema().parameters.size() <= kMostInputs, op.name(), " has too many parameters for a formula");
  functions_by_op.resize(all_ops().size());
  complex_functions_by_op.resize(all_ops().size());
  table[op.id()] = functions;
  if (!kernel_of(op, DeviceType::CPU)) implement(op, run);
}

}  // namespace

ChosenFunction choose_function(const Op& op, Args args, DType dtype) {
  const BlockFunctions& general = (is_complex(dtype) ? complex_functions_by_op : functions_by_op)[op.id()];
  const BlockFunctions* shortcut = general.shortcut != nullptr && !args.empty() ? general.shortcut(args) : nullptr;
  const BlockFunctions& functions = shortcut != nullptr ? *shortcut : general;
  const auto [lanes, function] = choose_lanes(functions, dtype);
  return {lanes, function, functions.cost};
}

void implement_pointwise(const Op& op, const BlockFunctions& functions) {
  add_functions(functions_by_op, op, functions);
}

void implement_complex_pointwise(const Op& op, BlockFunction narrow, BlockFunction wide, int64_t cost) {
  add_functions(complex_functions_by_op, op, {.float32 = narrow, .float64 = wide, .cost = cost});
}

}  // namespace rushlight::cpu
