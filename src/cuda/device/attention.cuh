// The softmax between attention's products, and its gradient. A warp takes a row.
#pragma once

#include "cuda/device/attention.h"
#include "cuda/device/team.cuh"

namespace rushlight::cuda {

template <class T>
struct AttentionRows {
  using Parameters = ScoreRows;
  static constexpr int kMostThreads = kWarp * kScoreRowsInBlock;

  static T total(T part) {
    return merge_along_x(part, [](T a, T b) { return a + b; });
  }

  static void run(const Parameters& p) {
    const int64_t row = static_cast<int64_t>(blockIdx.x) * kScoreRowsInBlock + threadIdx.y;
    // A warp beyond the last row has no columns, but still joins the merges.
    const int64_t columns = row < p.rows ? p.columns : 0;
    const int64_t query = (p.first_row + row) % p.queries;
    const int64_t head = (p.first_row + row) / p.queries;
    const int64_t visible = p.is_causal ? lesser(query + 1, columns) : columns;
    const int64_t in_mask =
        head / p.heads * p.mask_strides[0] + head % p.heads * p.mask_strides[1] + query * p.mask_strides[2];
    const int64_t first = row * columns;
    T* scores = static_cast<T*>(p.scores) + first;
    const T scale = p.scale;
    const auto kept = [&](int64_t i) { return p.kept != nullptr ? static_cast<const T*>(p.kept)[first + i] : T(1); };

    T largest = -infinity<T>();
    for (int64_t i = threadIdx.x; i < visible; i += kWarp) {
      scores[i] *= scale;
      if (p.mask != nullptr) scores[i] += static_cast<const T*>(p.mask)[in_mask + i * p.mask_strides[3]];
      largest = greater(scores[i], largest);
    }
    largest = merge_along_x(largest, [](T a, T b) { return greater(a, b); });
    // A query that may see no key gets weights of zero.
    const T shift = largest == -infinity<T>() ? 0 : largest;
    T sum = 0;
    for (int64_t i = threadIdx.x; i < visible; i += kWarp) sum += scores[i] = exp(scores[i] - shift);
    sum = total(sum);
    const T share = sum == 0 ? 0 : 1 / sum;

    if (p.slopes != nullptr) {
      T* slopes = static_cast<T*>(p.slopes) + first;
      T mean = 0;
      for (int64_t i = threadIdx.x; i < visible; i += kWarp) mean += scores[i] * (slopes[i] *= kept(i));
      mean = total(mean) * share;
      for (int64_t i = threadIdx.x; i < columns; i += kWarp)
        slopes[i] = i < visible ? scores[i] * share * (slopes[i] - mean) * scale : 0;
    } else if (threadIdx.x == 0 && row < p.rows) {
      static_cast<T*>(p.statistics)[2 * row] = shift;
      static_cast<T*>(p.statistics)[2 * row + 1] = share;
    }
    for (int64_t i = threadIdx.x; i < columns; i += kWarp) scores[i] = i < visible ? scores[i] * share * kept(i) : 0;
  }
};

}  // namespace rushlight::cuda
