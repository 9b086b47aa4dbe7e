#include "ops/sum.h"

#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

template <class T>
void sum_in(const Tensor& out, const Tensor& input, Ints dim) {
  const Dims kept = ops::reduced_shape(input.sizes(), DimSet::or_all(dim, input.dim()), true);
  fill_elements(out, 0);
  const DenseInput values(input, dtype_of<T>);
  const DenseOutput totals(out, dtype_of<T>, Order::RowMajor, true);
  const Dims from = contiguous_strides(input.sizes());
  const Dims to = contiguous_strides(kept);
  const Loop loop(input.sizes(),
                  {{values.data<T>(), input.sizes(), from, dtype_of<T>}, {totals.data<T>(), kept, to, dtype_of<T>}});
  loop.for_each_tile_in_order([](const Loop::Tile& tile) {
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t i = 0; i < tile.columns; ++i) tile.planes[1].at<T>(row, i) += tile.planes[0].at<T>(row, i);
    }
  });
  totals.finish();
}

const KernelFamily family([] {
  implement(ops::sum, [](const Tensor& out, const Tensor& input, Ints dim) {
    is_floating(out.dtype()) ? sum_in<double>(out, input, dim) : sum_in<int64_t>(out, input, dim);
  });
});

}  // namespace
}  // namespace rushlight::cpu
