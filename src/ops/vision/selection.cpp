// Choosing among scored boxes: non-maximum suppression, and the region proposals that are built on it.
#include "ops/vision/selection.h"

#include <cmath>

namespace rushlight::ops {
namespace {

void check_threshold(double threshold) { check(!std::isnan(threshold), "the threshold of overlap is NaN"); }

}  // namespace

const Op nms{{
    .signature = "nms(Tensor boxes, Tensor scores, float iou_threshold, Tensor? categories=None)",
    .traits = Internal | NoGradient,
    .check =
        [](const Tensor& boxes, const Tensor& scores, double threshold, const Tensor& categories) {
          check(boxes.dim() == 2 && boxes.size(1) == 4, "expected boxes of shape [N, 4], but got ", boxes.sizes());
          check<ErrorKind::NotImplemented>(is_floating(boxes.dtype()) && is_floating(scores.dtype()),
                                           "expected floating-point boxes and scores, but got ", boxes.dtype(), " and ",
                                           scores.dtype());
          const Ints shape = boxes.sizes().first(1);
          check(scores.sizes() == shape, "expected scores of shape ", shape, ", but got ", scores.sizes());
          if (categories.defined())
            check(categories.sizes() == shape, "expected categories of shape ", shape, ", but got ",
                  categories.sizes());
          check_threshold(threshold);
        },
}};

const Op multi_proposal{{
    .signature = "multi_proposal(Tensor cls_prob, Tensor bbox_pred, Tensor im_info, Tensor scales, Tensor ratios, "
                 "int rpn_pre_nms_top_n, int rpn_post_nms_top_n, float threshold, float rpn_min_size, "
                 "int feature_stride, bool iou_loss) -> (boxes, scores)",
    .traits = Internal | NoGradient | CastsFloat32 | ChecksValues,
    .shape = [](const Tensor& cls_prob, const Tensor& bbox_pred, const Tensor& im_info, const Tensor& scales,
                const Tensor& ratios, int64_t /*before*/, int64_t after, double threshold, double min_size,
                int64_t stride) -> Tensors {
      const int64_t anchors = scales.numel() * ratios.numel();
      check(anchors > 0, "expected at least one scale and one ratio, but got ", scales.numel(), " and ",
            ratios.numel());
      check(cls_prob.dim() == 4 && cls_prob.size(1) == 2 * anchors && cls_prob.size(2) > 0 && cls_prob.size(3) > 0,
            "expected cls_prob of shape [images, ", 2 * anchors, ", height, width] for ", scales.numel(),
            " scales and ", ratios.numel(), " ratios, with at least one pixel, but got ", cls_prob.sizes());
      const int64_t images = cls_prob.size(0);
      const Dims deltas{images, 4 * anchors, cls_prob.size(2), cls_prob.size(3)};
      check(bbox_pred.sizes() == deltas, "expected bbox_pred of shape ", deltas, ", but got ", bbox_pred.sizes());
      check(im_info.sizes() == Ints{images, 3}, "expected im_info of shape [", images,
            ", 3], with each image's height, width and scale, but got ", im_info.sizes());
      check<ErrorKind::NotImplemented>(is_floating(cls_prob.dtype()) && is_floating(bbox_pred.dtype()),
                                       "expected floating-point cls_prob and bbox_pred, but got ", cls_prob.dtype(),
                                       " and ", bbox_pred.dtype());
      check(after > 0 && stride > 0, "rpn_post_nms_top_n and feature_stride must be positive, but got ", after, " and ",
            stride);
      check(std::isfinite(min_size), "rpn_min_size must be finite, but got ", min_size);
      check_threshold(threshold);
      // 16 bits can hold neither an image's index nor its coordinates.
      const DType dtype = compute_dtype(promote_types(cls_prob.dtype(), bbox_pred.dtype()));
      const int64_t count = checked_numel({images, after});
      return {Tensor::empty({count, 5}, dtype, cls_prob.device()), Tensor::empty({count, 1}, dtype, cls_prob.device())};
    },
}};

}  // namespace rushlight::ops
