#include "ops/strided.h"

#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

void strided_add(const Tensor& out, const Tensor& input, int64_t /*length*/, Ints stride, int64_t offset) {
  fill_elements(out, 0);
  if (input.numel() == 0) return;
  if (!may_overlap_itself(input.sizes(), stride)) {
    copy_elements(out.alias(input.sizes(), stride, offset), input);
    return;
  }
  visit_compute(out.dtype(), [&]<class T>() {
    const DenseInput values(input, dtype_of<T>);
    const DenseOutput totals(out, dtype_of<T>, Order::RowMajor, true);
    const Dims row_major = contiguous_strides(input.sizes());
    const Loop loop(input.sizes(), {{values.data<T>(), input.sizes(), row_major, dtype_of<T>},
                                    {totals.data<T>() + offset, input.sizes(), stride, dtype_of<T>}});
    loop.for_each_tile_in_order([](const Loop::Tile& tile) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        for (int64_t i = 0; i < tile.columns; ++i) tile.planes[1].at<T>(row, i) += tile.planes[0].at<T>(row, i);
      }
    });
    totals.finish();
  });
}

const KernelFamily family([] { implement(ops::strided_add, strided_add); });

}  // namespace
}  // namespace rushlight::cpu
