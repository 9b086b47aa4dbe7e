#include "cuda/loop.h"

#include <algorithm>

#include "cuda/nest.h"

namespace rushlight::cuda {
namespace {

// With a shorter side, most of a tile's threads would idle, and the cache holds what direct reads fetch too early.
constexpr int64_t kShortestTileSide = 12;
// Four tiles of doubles fit shared memory several times over.
constexpr int64_t kMostCrosswiseBytes = 32;

/// Brings the dimension along which an input is dense next to the innermost, if that input is read across its rows.
bool try_tiles(Nest& nest) {
  Nest::Dimensions& dimensions = nest.kept;
  if (nest.operands[0].role != Nest::Role::Output || dimensions[0].size < kShortestTileSide) return false;
  int64_t bytes = 0;
  for (int64_t i = 0; i < nest.operands.size(); ++i) {
    Nest::Operand& operand = nest.operands[i];
    if (operand.role != Nest::Role::Input || std::abs(dimensions[0].steps[i]) <= 1) continue;
    for (int64_t other = 1; other < (bytes == 0 ? dimensions.size() : 2); ++other) {
      const bool is_dense = dimensions[other].steps[i] == 1 && dimensions[other].size >= kShortestTileSide;
      if (!is_dense || bytes + operand.unit() > kMostCrosswiseBytes) continue;
      std::swap(dimensions[1], dimensions[other]);
      operand.reach = Reach::Crosswise;
      bytes += operand.unit();
      break;
    }
  }
  return bytes > 0;
}

void run_tiles(const Nest& nest) {
  const Nest::Dimensions& dimensions = nest.kept;
  const int64_t count = element_count(dimensions);
  const int64_t tiles = ceil_div(dimensions[0].size, kTileSide) * ceil_div(dimensions[1].size, kTileSide) *
                        (count / dimensions[0].size / dimensions[1].size);
  nest.launch(nest.compile("cuda/device/tiles.cuh", "Tiles", {nest.index_type()}), {tiles}, {kTileSide, kTileRows},
              {.count = count, .rank = static_cast<int32_t>(dimensions.size())}, 0, 0, 1);
}

void run_sweep(Nest& nest, bool may_use_vectors) {
  const int64_t width = may_use_vectors ? nest.widest_vector(nest.kept[0]) : 1;
  nest.use_vectors(nest.kept[0], width);
  const int64_t depth = nest.depth_for(width);
  const int64_t count = element_count(nest.kept);
  const int64_t axes = width > 1 && nest.kept.size() == 1 ? 1 : kMostAxes;
  const int64_t blocks = ceil_div(count / width, kSweepThreads * depth) + (count % width != 0 ? 1 : 0);
  nest.launch(nest.compile("cuda/device/sweep.cuh", "Sweep", {nest.index_type(), width, depth, axes}), {blocks},
              {kSweepThreads}, {.count = count, .rank = static_cast<int32_t>(nest.kept.size())}, 0, 0, width);
}

void run(Nest& nest) {
  if (nest.kept.size() <= kMostAxes) {
    if (!nest.is_small() && try_tiles(nest)) return run_tiles(nest);
    return run_sweep(nest, nest.operands[0].role == Nest::Role::Output);
  }
  // Hardly any tensor has more axes that won't merge, so the host walks the shortest of them.
  const int64_t shortest =
      std::ranges::min_element(nest.kept.begin() + 1, nest.kept.end(), {}, &Nest::Dimension::size) - nest.kept.begin();
  const Nest::Dimension outer = nest.kept[shortest];
  nest.kept.erase(shortest);
  for (int64_t index = 0; index < outer.size; ++index) {
    Nest part = nest;
    for (int64_t i = 0; i < part.operands.size(); ++i)
      part.operands[i].origin += index * outer.steps[i] * part.operands[i].unit();
    run(part);
  }
}

}  // namespace

Input Input::coordinates(Ints shape, int64_t dim) {
  static constexpr std::array<int64_t, kMaxDims> kFirstOnly{1};
  return positions(shape.from(dim), {kFirstOnly.data(), shape.size() - dim});
}

Input Input::number(Scalar number, DType dtype) {
  Bits128 element{};
  number.store(&element, dtype);
  return itemsize(dtype) > 8 ? value(type_name(dtype), element) : value(type_name(dtype), element.low);
}

Input Input::pointer(const void* address, DType dtype) {
  static const auto names = [] {
    std::array<std::string, kDTypeCount> pointers;
    for (int i = 0; i < kDTypeCount; ++i) pointers[i] = text(type_name(static_cast<DType>(i)), "*");
    return pointers;
  }();
  return value(names[static_cast<size_t>(dtype)].c_str(), address);
}

void for_each_element(DeviceFunction function, Ints shape, List<Strided> outputs, List<Input> inputs) {
  if (product(shape) == 0) return;
  Nest nest(function, shape, {}, outputs, {}, inputs);
  run(nest);
}

}  // namespace rushlight::cuda
