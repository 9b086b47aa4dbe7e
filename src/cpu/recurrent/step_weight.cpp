#include "cpu/recurrent/step_weight.h"

#include "core/threads.h"
#include "cpu/recurrent/step.h"

namespace rushlight::cpu {
namespace {

// Rows of a tile this deep stay in the L1 cache, and a block of panels this large in the L2 cache, until they are used
// again.
constexpr int64_t kMostDepth = 256;
constexpr int64_t kBlockBytes = 128 << 10;
// Multiply-adds in one step that repay handing them to another thread. Fetching a weight takes as long as `kFetch` of
// them.
constexpr int64_t kWorkForAThread = 1 << 16;
constexpr int64_t kFetch = 2;

}  // namespace

int64_t threads_for_step(int64_t rows, int64_t weights) {
  return std::max<int64_t>(1, (rows + kFetch) * weights / kWorkForAThread);
}

template <class T>
StepWeight<T>::StepWeight(Matrix<T> matrix, int64_t depth, int64_t columns, int64_t steps)
    : matrix_(matrix), depth_(depth), columns_(columns), panels_(ceil_div(columns, tiles_.width)) {
  if (steps < kFewestPackedSteps || depth == 0 || columns == 0) return;
  const int64_t blocks = ceil_div(depth, kMostDepth);
  block_depth_ = ceil_div(depth, blocks);
  memory_ = Allocation::of<T>(blocks * panels_ * tiles_.panel_stride(block_depth_));
  parallel_for(panels_, grain_for(depth * tiles_.width), [&](int64_t begin, int64_t end) {
    const int64_t first = begin * tiles_.width;
    for (int64_t k = 0; k < depth; k += block_depth_) {
      tiles_.pack(panels_at(k, begin), matrix.from(k, first), std::min(block_depth_, depth - k),
                  std::min(columns, end * tiles_.width) - first);
    }
  });
}

template <class T>
Panels<T> StepWeight<T>::panels_at(int64_t k, int64_t first) const {
  const int64_t stride = tiles_.panel_stride(block_depth_);
  return {memory_.data<T>() + (k / block_depth_ * panels_ + first) * stride, stride};
}

template <class T>
void StepWeight<T>::multiply_panels(const Product<T>& product, int64_t begin, int64_t end, bool backwards) const {
  const int64_t width = tiles_.width;
  const int64_t at_once = std::max<int64_t>(1, kBlockBytes / (kMostDepth * width * sizeof(T)));
  const int64_t down = ceil_div(depth_, block_depth_);
  const int64_t across = ceil_div(end - begin, at_once);
  for (int64_t i = 0; i < down; ++i) {
    const int64_t k = (backwards ? down - 1 - i : i) * block_depth_;
    for (int64_t j = 0; j < across; ++j) {
      const int64_t panel = begin + (backwards ? across - 1 - j : j) * at_once;
      const int64_t column = panel * width;
      Product<T> block = product;
      block.n = std::min(columns_, std::min(end, panel + at_once) * width) - column;
      block.k = std::min(block_depth_, depth_ - k);
      block.a = product.a.from(0, k);
      block.c += column;
      if (block.bias != nullptr) block.bias += column;
      block.accumulates = product.accumulates || i > 0;
      if (block.m <= kThinRows) {
        step_kernels<T>().multiply_thin(block, panels_at(k, panel), width);
      } else {
        tiles_.multiply(block, panels_at(k, panel));
      }
    }
  }
}

template <class T>
void StepWeight<T>::multiply(const Crew& crew, int64_t step, int64_t rows, const T* a, T* c, int64_t c_stride,
                             const T* bias, bool accumulates) const {
  const Product<T> product{rows, columns_, depth_, {a, depth_}, matrix_, c, c_stride, bias, accumulates};
  if (block_depth_ == 0) {
    cpu::multiply(product);
  } else if (rows > 0) {
    // Each step starts with the blocks that the last one ended with. In one fixed order, a weight that is a little too
    // large for the cache would never be found there.
    crew.share(panels_, ceil_div(panels_, threads_for_step(rows, depth_ * columns_)),
               [&](int64_t begin, int64_t end) { multiply_panels(product, begin, end, step % 2 == 1); });
  }
}

template class StepWeight<float>;
template class StepWeight<double>;

}  // namespace rushlight::cpu
