// Attention that cuDNN declines, as products by cuBLASLt around one kernel of our own, over a bounded block of scores
// at a time. The backward pass makes each block again, so memory stays linear in the sequence.
//
// The queries of all heads that share a key's head count as the rows of one matrix, so products sum over such a group.
#include "ops/attention.h"

#include "cuda/attention_dropout.h"
#include "cuda/backend.h"
#include "cuda/cublas/gemm.h"
#include "cuda/cudnn/attention.h"
#include "cuda/dense.h"
#include "cuda/device/attention.h"

namespace rushlight::cuda {
namespace {

// Enough to keep any GPU busy, in 256 MiB of float32.
constexpr int64_t kMostScores = int64_t{1} << 26U;
// The simulated device is to meet borders between blocks on the small tensors of tests.
constexpr int64_t kMostSimulatedScores = 1024;

/// Some rows of some of the matrices.
struct Block {
  int64_t first_matrix;
  int64_t matrices;
  int64_t first_row;
  int64_t rows;
};

class Attention {
 public:
  explicit Attention(Args args)
      : dtype_(compute_dtype(args[0].tensor().dtype())),
        shape_(args[0].tensor().sizes()),
        matrices_(shape_[0] * args[1].tensor().size(1)),
        rows_(product(shape_.first(3)) / matrices_),
        keys_(args[1].tensor().size(2)),
        features_(shape_[3]),
        value_features_(args[2].tensor().size(3)),
        query_(args[0].tensor(), dtype_),
        key_(args[1].tensor(), dtype_),
        value_(args[2].tensor(), dtype_),
        seed_(args[4].tensor(), DType::Int64),
        dropout_(args[5].as<double>()),
        scale_(args[6].as<double>()),
        is_causal_(args[7].as<bool>()) {
    if (args[3].is_tensor()) mask_.emplace(Opened::read(args[3].tensor()));
  }

  bool try_forward(TensorList results) const {
    const DenseOutput output(results[0], dtype_);
    const DenseOutput statistics(results[1], dtype_);
    const bool is_done = all_blocks([&](const Block& block) {
      const Scratch weights = scores_for(block);
      if (!try_outer(block, weights, of_queries(query_.data(), block, features_), key_.data(), features_)) return false;
      weigh(block, weights.data(), nullptr, const_cast<void*>(of_queries(statistics.data(), block, 2).data));
      return try_mix_keys(block, output.data(), weights, value_.data(), value_features_);
    });
    output.finish();
    statistics.finish();
    return is_done;
  }

  bool try_backward(TensorList results, const Tensor& incoming) const {
    const DenseInput grad(incoming, dtype_);
    const DenseOutput of_query(results[0], dtype_);
    const DenseOutput of_key(results[1], dtype_);
    const DenseOutput of_value(results[2], dtype_);
    const bool is_done = all_blocks([&](const Block& block) {
      const Scratch weights = scores_for(block);
      const Scratch slopes = scores_for(block);
      const Matrices queries = of_queries(query_.data(), block, features_);
      const Matrices grads = of_queries(grad.data(), block, value_features_);
      if (!try_outer(block, weights, queries, key_.data(), features_) ||
          !try_outer(block, slopes, grads, value_.data(), value_features_))
        return false;
      weigh(block, weights.data(), slopes.data(), nullptr);
      return try_mix_keys(block, of_query.data(), slopes, key_.data(), features_) &&
             try_mix_queries(block, of_key.data(), slopes, queries, features_) &&
             try_mix_queries(block, of_value.data(), weights, grads, value_features_);
    });
    for (const DenseOutput* output : {&of_query, &of_key, &of_value}) output->finish();
    return is_done;
  }

 private:
  /// A block has whole matrices, or else rows of one, so its rows are consecutive.
  bool all_blocks(FunctionRef<bool(const Block&)> attempt) const {
    const int64_t room = std::max<int64_t>((is_simulated() ? kMostSimulatedScores : kMostScores) / keys_, 1);
    const int64_t matrices = std::max<int64_t>(room / rows_, 1);
    for (int64_t matrix = 0; matrix < matrices_; matrix += matrices) {
      for (int64_t row = 0; row < rows_; row += room) {
        if (!attempt({matrix, std::min(matrices, matrices_ - matrix), row, std::min(room, rows_ - row)})) return false;
      }
    }
    return true;
  }

  Scratch scores_for(const Block& block) const {
    return Scratch(block.matrices * block.rows * keys_ * itemsize(dtype_));
  }
  Matrices of_scores(const Scratch& scores, const Block& block) const {
    return Matrices::dense(scores.data(), block.rows, keys_);
  }
  Matrices of_queries(const std::byte* all, const Block& block, int64_t width) const {
    return Matrices::dense(all + (block.first_matrix * rows_ + block.first_row) * width * itemsize(dtype_), rows_,
                           width);
  }
  Matrices of_keys(const std::byte* all, const Block& block, int64_t width) const {
    return Matrices::dense(all + block.first_matrix * keys_ * width * itemsize(dtype_), keys_, width);
  }

  /// scores = rows @ keys.mT
  bool try_outer(const Block& block, const Scratch& scores, const Matrices& rows, const std::byte* keys,
                 int64_t width) const {
    return try_multiply({dtype_, block.matrices, block.rows, keys_, width, rows,
                         of_keys(keys, block, width).transposed(), of_scores(scores, block)});
  }
  /// result = scores @ keys
  bool try_mix_keys(const Block& block, std::byte* result, const Scratch& scores, const std::byte* keys,
                    int64_t width) const {
    return try_multiply({dtype_, block.matrices, block.rows, width, keys_, of_scores(scores, block),
                         of_keys(keys, block, width), of_queries(result, block, width)});
  }
  /// result = scores.mT @ rows, summed over a matrix's blocks
  bool try_mix_queries(const Block& block, std::byte* result, const Scratch& scores, const Matrices& rows,
                       int64_t width) const {
    return try_multiply({dtype_, block.matrices, keys_, width, block.rows, of_scores(scores, block).transposed(), rows,
                         of_keys(result, block, width), nullptr, block.first_row > 0});
  }

  void weigh(const Block& block, void* scores, void* slopes, void* statistics) const {
    const Scratch kept = dropout_ > 0 ? scores_for(block) : Scratch();
    ScoreRows rows{.scores = scores,
                   .slopes = slopes,
                   .statistics = statistics,
                   .mask = mask_ ? mask_->data() : nullptr,
                   .kept = kept.data(),
                   .mask_strides = {},
                   .first_row = block.first_matrix * rows_ + block.first_row,
                   .rows = block.matrices * block.rows,
                   .columns = keys_,
                   .heads = shape_[1],
                   .queries = shape_[2],
                   .scale = scale_,
                   .is_causal = is_causal_};
    if (mask_) std::ranges::copy(mask_->strides(), std::begin(rows.mask_strides));
    if (dropout_ > 0)
      write_dropout_factors(kept.data(), dtype_, seed_.data(), dropout_, rows.first_row, rows.rows, keys_);
    DeviceKernel("cuda/device/attention.cuh", "AttentionRows", {dtype_})
        .launch({ceil_div(rows.rows, kScoreRowsInBlock)}, {properties(current_device()).warp_size, kScoreRowsInBlock},
                rows);
  }

  DType dtype_;
  Ints shape_;
  int64_t matrices_;
  int64_t rows_;
  int64_t keys_;
  int64_t features_;
  int64_t value_features_;
  DenseInput query_;
  DenseInput key_;
  DenseInput value_;
  DenseInput seed_;
  std::optional<Opened> mask_;
  double dropout_;
  double scale_;
  bool is_causal_;
};

bool has_elements(Args args) { return args[0].tensor().numel() > 0 && args[2].tensor().numel() > 0; }

const KernelFamily family([] {
  implement(ops::attention, [](const Launch& launch, Args args) {
    if (has_elements(args) &&
        (try_fused_attention(launch.results, args) || Attention(args).try_forward(launch.results)))
      return;
    through_cpu(launch, args);
  });
  implement(ops::attention_backward, [](const Launch& launch, Args args) {
    if (has_elements(args) && (try_fused_attention_backward(launch.results, args) ||
                               Attention(args).try_backward(launch.results, args[8].tensor())))
      return;
    through_cpu(launch, args);
  });
});

}  // namespace
}  // namespace rushlight::cuda
