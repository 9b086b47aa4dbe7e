#include "cuda/reduction.h"

#include <algorithm>
#include <vector>

#include "cuda/convert.h"
#include "cuda/nest.h"
#include "cuda/runtime/memory.h"
#include "ops/sum.h"

namespace rushlight::cuda {
namespace {

// An H100 holds about this many blocks at once. It is a constant, so that every GPU gives the same bits.
constexpr int64_t kBlocksToFill = 1024;
// A second launch costs about as much as a thread waiting for memory this many times.
constexpr int64_t kStepsWorthSplitting = 8;
// Results that lie side by side are merged by few threads each.
constexpr int64_t kMostPartsAcross = 256;

/// A block is `groups` teams. Each team has a result, or a vector of them.
struct Teams {
  Teams(int64_t members, int64_t all_groups)
      : size(members),
        groups(std::max(threads_for(all_groups, kReductionThreads / size), ceil_div(kWarpThreads, size))) {}

  DeviceKernel::Extent block(bool is_along) const { return {is_along ? size : groups, is_along ? groups : size}; }

  int64_t size;
  int64_t groups;
};

void run(Nest& nest, int64_t total_count, double setting) {
  const bool is_along = nest.is_reduced_inside;
  const Nest::Dimension& inner = is_along ? nest.reduced[0] : nest.kept[0];
  const int64_t width = nest.widest_vector(inner);
  nest.use_vectors(inner, width);
  const int64_t depth = nest.depth_for(width);
  const DeviceKernel kernel =
      nest.compile("cuda/device/reduction.cuh", "Reduction", {nest.index_type(), width, depth, is_along});

  Walk walk{.count = element_count(nest.reduced),
            .rank = static_cast<int32_t>(nest.reduced.size()),
            .kept_rank = static_cast<int32_t>(nest.kept.size()),
            .results = element_count(nest.kept),
            .phase = Phase::Whole,
            .parts = 1,
            .setting = setting};
  const int64_t length = walk.count / (is_along ? width : 1);
  const int64_t groups = walk.results / (is_along ? 1 : width);
  const auto launch = [&](const Teams& teams, int64_t parts) {
    nest.launch(kernel, {ceil_div(groups, teams.groups), parts}, teams.block(is_along), walk, kMostReducedAxes,
                is_along ? 0 : kMostReducedAxes, width);
  };

  // A warp covers neighbouring addresses, whichever way those run.
  const int64_t most_members = kReductionThreads / (is_along ? 1 : threads_for(groups, kWarpThreads));
  const int64_t members = threads_for(ceil_div(length, depth), most_members);
  const Teams teams(is_along ? std::max(members, threads_for(length, kWarpThreads)) : members, groups);
  const int64_t steps = ceil_div(length, teams.size * depth);
  const int64_t parts = std::min({kBlocksToFill / ceil_div(groups, teams.groups), ceil_div(steps, 2),
                                  is_along ? kBlocksToFill : kMostPartsAcross});
  if (steps <= kStepsWorthSplitting || parts <= 1) return launch(teams, 1);

  const Scratch partial_totals(total_count * parts * walk.results * kTotalBytes);
  walk.phase = Phase::Parts;
  walk.parts = static_cast<int32_t>(parts);
  walk.partial_totals = partial_totals.data<char>();
  launch(teams, parts);
  walk.phase = Phase::MergingParts;
  launch(Teams(threads_for(parts, is_along ? kReductionThreads : 2 * kWarpThreads), groups), 1);
}

/// With the reduced dimensions innermost, all merge into one, as do the kept ones.
Dims merging_strides(Ints shape, DimSet dims) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (const bool is_reduced : {true, false}) {
    for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
      if (dims.contains(dim) == is_reduced) strides[dim] = std::exchange(stride, stride * shape[dim]);
    }
  }
  return strides;
}

void reduce_copies(DeviceFunction function, Ints shape, DimSet dims, List<Strided> outputs, List<Total> totals,
                   List<Input> inputs, double setting) {
  const Dims strides = merging_strides(shape, dims);
  std::vector<Scratch> memory;
  const auto stand_in = [&](DType dtype) {
    return Strided(memory.emplace_back(checked_numel({product(shape), itemsize(dtype)})).data(), shape, strides, dtype);
  };
  Inputs copies(inputs);
  for (Input& input : copies) {
    if (input.kind != Input::Kind::Elements) continue;
    const Strided copy = stand_in(input.elements.dtype);
    copy_strided(shape, copy, input.elements);
    input.elements = copy;
  }
  SmallVector<Strided, 4> drafts;
  for (const Strided& output : outputs) drafts.push_back(stand_in(output.dtype));
  Nest nest(function, shape, dims, drafts, totals, copies);
  check(std::max(nest.kept.size(), nest.reduced.size()) <= kMostReducedAxes, "the shape ", shape,
        " has too many dimensions for this reduction on a GPU");
  run(nest, totals.size(), setting);
  for (int64_t i = 0; i < outputs.size(); ++i) copy_strided(shape, outputs[i], drafts[i]);
}

}  // namespace

void reduce(DeviceFunction function, Ints shape, DimSet dims, List<Strided> outputs, List<Total> totals,
            List<Input> inputs, double setting) {
  Nest nest(function, shape, dims, outputs, totals, inputs);
  if (element_count(nest.kept) == 0) return;
  if (std::max(nest.kept.size(), nest.reduced.size()) <= kMostReducedAxes) return run(nest, totals.size(), setting);
  reduce_copies(function, shape, dims, outputs, totals, inputs, setting);
}

ReducedResult::ReducedResult(const Tensor& result, Ints shape, DimSet dims)
    : opened_(Opened::write(result)),
      sizes_(ops::reduced_shape(shape, dims, true)),
      strides_(contiguous_strides(sizes_)),
      dtype_(result.dtype()) {}

DType accumulation_dtype(DType to, DType from) {
  return is_floating(to) && from == DType::Float64 ? from : compute_dtype(to);
}

}  // namespace rushlight::cuda
