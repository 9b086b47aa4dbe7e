#pragma once

namespace rushlight::cuda {

/// A block of attention's scores, `rows` by `columns` and dense. Rows count through the batch, the heads and the
/// queries.
struct ScoreRows {
  void* scores;      ///< come as products of queries and keys, and leave as the weights after dropout
  void* slopes;      ///< null in the forward pass; come as the weights' gradient, and leave as the products'
  void* statistics;  ///< of the block's first row; null in the backward pass
  const void* mask;  ///< may be null
  const void* kept;  ///< dropout's factors, or null
  int64_t mask_strides[4];
  int64_t first_row;
  int64_t rows;
  int64_t columns;
  int64_t heads;
  int64_t queries;
  double scale;
  bool is_causal;
};

constexpr int kScoreRowsInBlock = 4;

}  // namespace rushlight::cuda
