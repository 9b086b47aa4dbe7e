// Sampling grids, regions and boxes.
#include <algorithm>

#include "onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/sort.h"
#include "ops/sum.h"
#include "ops/views.h"
#include "ops/vision/selection.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Tensor sample_grid(const Call& call) {
  static const Op& grid_sampler = find_op("grid_sampler");
  const std::string_view mode = call.string("mode");
  const std::string_view padding = call.string("padding_mode");
  Tensor input = is_floating(call[0].dtype()) ? widened(call[0]) : in_dtype(call[0], DType::Float64);
  Tensor grid = in_dtype(call[1], input.dtype());
  // A sequence is an image of one row.
  const bool is_sequence = input.dim() == 3;
  if (is_sequence) {
    input = unsqueeze(input, 2);
    grid = unsqueeze(cat(Tensors{grid, zeros_like(grid)}, -1), 1);
  }
  const Tensor samples = grid_sampler(input, grid,
                                      mode == "nearest"         ? 1
                                      : mode.ends_with("cubic") ? 2
                                                                : 0,
                                      padding == "zeros"    ? 0
                                      : padding == "border" ? 1
                                                            : 2,
                                      call.flag("align_corners"));
  return in_dtype(is_sequence ? squeeze(samples, 2) : samples, call[0].dtype());
}

Tensor align_regions(const Call& call) {
  static const Op& roi_align = find_op("roi_align");
  const Tensor boxes =
      cat(Tensors{unsqueeze(in_dtype(call[2], compute_dtype(call[1].dtype())), 1), widened(call[1])}, 1);
  const Tensor pooled =
      roi_align(widened(call[0]), boxes, Dims{call.integer("output_height"), call.integer("output_width")},
                call.real("spatial_scale"), call.integer("sampling_ratio"),
                call.string("coordinate_transformation_mode") == "half_pixel");
  return in_dtype(pooled, call[0].dtype());
}

/// With the lesser corner first, whichever way they are written.
Tensor corners_of(const Tensor& boxes, bool are_centred) {
  const Tensor first = narrow(boxes, 2, 0, 2);
  const Tensor second = narrow(boxes, 2, 2, 2);
  if (are_centred) return cat(Tensors{first - second / 2, first + second / 2}, 2);
  return cat(Tensors{minimum(first, second), maximum(first, second)}, 2);
}

/// The first `limit` boxes that survive among the `count` best. A box's fate depends only on better ones, so this tries
/// ever longer prefixes rather than compare thousands of boxes to keep a few.
Dims survivors(const Tensor& boxes, const Tensor& order, int64_t count, int64_t limit, double overlap) {
  for (int64_t tried = std::min(count, limit);; tried = std::min(count, 4 * tried)) {
    const Tensor best = narrow(order, 0, 0, tried);
    const Tensor equal_scores = zeros(Dims{tried}, boxes.dtype(), boxes.device());
    const Tensor kept = nms(index_select(boxes, 0, best), equal_scores, overlap);
    if (kept.numel() >= limit || tried == count) return read_integers(index_select(best, 0, slice(kept, 0, 0, limit)));
  }
}

Tensor suppress(const Call& call) {
  const Tensor scores = detach(call[1]);
  check(scores.dim() == 3 && call[0].sizes() == Ints{scores.size(0), scores.size(2), 4}, "boxes of shape ",
        call[0].sizes(), " do not suit scores of shape ", scores.sizes());
  const int64_t limit = call.has(2) ? read_integer(call[2]) : 0;
  const double overlap = call.has(3) ? read_scalar(call[3]).to<double>() : 0;
  const Tensor boxes = corners_of(widened(detach(call[0])), call.flag("center_point_box"));
  const Tensor is_candidate = call.has(4) ? gt(scores, read_scalar(call[4])) : eq(scores, scores);
  const Dims counts = read_integers(sum(is_candidate, 2));
  Dims selected;
  for (int64_t row = 0; row < counts.size() && limit > 0; ++row) {
    if (counts[row] == 0) continue;
    const int64_t image = row / scores.size(1);
    const int64_t category = row % scores.size(1);
    const auto row_of = [&](const Tensor& table) { return select(select(table, 0, image), 0, category); };
    const Tensor candidates = flatten(nonzero(row_of(is_candidate)));
    const Tensor order =
        index_select(candidates, 0, argsort(index_select(row_of(scores), 0, candidates), 0, true, true));
    for (const int64_t box : survivors(select(boxes, 0, image), order, counts[row], limit, overlap)) {
      selected.extend({image, category, box});
    }
  }
  return reshape(integer_tensor(selected, call.device()), Dims{selected.size() / 3, 3});
}

const Family family{
    {"GridSample",
     sample_grid,
     {.choices = "mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection"}},
    {"RoiAlign", align_regions, {.choices = "mode=avg coordinate_transformation_mode=half_pixel|output_half_pixel"}},
    {"MaxRoiPool",
     [](const Call& call) {
       static const Op& roi_pool = find_op("roi_pool");
       return roi_pool(call[0], call[1], call.integers("pooled_shape"), call.real("spatial_scale"));
     }},
    {"NonMaxSuppression", suppress, {.roles = "--hhh"}},
};

}  // namespace
}  // namespace rushlight::onnx
