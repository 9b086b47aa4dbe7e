#pragma once

#include <algorithm>

#include "core/tensor.h"
#include "cpu/attention/rows.h"
#include "cpu/philox.h"

namespace rushlight::cpu::attention {

/// A weight is dropped by the random word at its row and column, wherever the tiles' borders lie.
template <class T>
class Dropout {
 public:
  Dropout(const Tensor& seed, double p, int64_t columns)
      : is_active_(p > 0),
        seed_(is_active_ ? seed.item().to<uint64_t>() : 0),
        threshold_(static_cast<uint32_t>(std::min(p * 0x1p32, 0x1p32 - 1))),
        factor_(p < 1 ? static_cast<T>(1 / (1 - p)) : 0),
        counters_in_row_(ceil_div(columns, kWordsPerCounter)) {}

  bool is_active() const { return is_active_; }
  /// The words for `count` columns, from one at which a block of keys starts.
  void draw(uint32_t* words, int64_t row, int64_t column, int64_t count) const {
    philox_words(seed_, row * counters_in_row_ + column / kWordsPerCounter, words, count);
  }
  void apply(T* values, const uint32_t* words, int64_t count) const {
    score_kernels<T>().drop(values, words, threshold_, factor_, count);
  }

 private:
  bool is_active_;
  uint64_t seed_;
  uint32_t threshold_;
  T factor_;
  int64_t counters_in_row_;
};

}  // namespace rushlight::cpu::attention
