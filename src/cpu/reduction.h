// The one walk over a strided tensor that reductions share.
#pragma once

#include "core/access.h"
#include "core/function_ref.h"
#include "cpu/folds.h"

namespace rushlight::cpu {

/// Reduces some dimensions of a tensor, in the order in which its elements lie in memory.
///
/// The results are cut into groups of neighbours. A kernel folds the elements of a group as often as it needs to,
/// finishes the totals, and stores them:
///
///     reduction.for_each_group([&](const Reduction::Group& group) {
///       Totals<double> totals;
///       group.fold(fold_of(FoldKind::Sum, input.dtype()), totals);
///       group.store(out, totals);
///     });
///
/// Threads share out the groups, or the pieces of one group if there are few. Shape and strides alone decide both
/// cuts, and pieces merge in order, so the thread count never changes a bit.
class Reduction {
 public:
  static constexpr int64_t kWidestGroup = 1024;

  /// Whether folds are told the elements' row-major positions among the reduced dimensions.
  enum class Positions : uint8_t { Ignored, Tracked };

  class Group {
   public:
    /// How many results.
    int64_t size() const { return size_; }

    /// The elements are converted to the fold's type on the way. `centres` is for the folds that have them.
    template <class Total>
    void fold(const Fold& fold, std::array<Total, kWidestGroup>& totals, const void* centres = nullptr) const {
      check(fold.total == dtype_of<Total>, "a fold does not have totals of ", dtype_of<Total>);
      fold_pieces({Task{&fold, totals.data()}}, centres);
    }
    /// Two folds of one type of total, in one pass through memory.
    template <class Total>
    void fold(const Fold& first, std::array<Total, kWidestGroup>& first_totals, const Fold& second,
              std::array<Total, kWidestGroup>& second_totals) const {
      check(first.total == dtype_of<Total> && second.total == first.total, "a fold does not have totals of ",
            dtype_of<Total>);
      fold_pieces({Task{&first, first_totals.data()}, Task{&second, second_totals.data()}}, nullptr);
    }
    /// `out` is contiguous, with one element for each result of the reduction.
    template <class Total>
    void store(const Tensor& out, const std::array<Total, kWidestGroup>& totals) const {
      convert_into(out, totals.data(), dtype_of<Total>);
    }

   private:
    struct Task {
      const Fold* fold;
      void* totals;
    };

    friend Reduction;
    Group(const Reduction& reduction, int64_t index);

    void fold_pieces(List<Task> tasks, const void* centres) const;
    void fold_range(List<Task> tasks, const void* centres, int64_t begin, int64_t end) const;
    void fold_run(const Fold& fold, void* totals, FoldBlock block, int64_t length) const;
    void convert_into(const Tensor& out, const void* totals, DType dtype) const;

    const Reduction& reduction_;
    const std::byte* data_;
    int64_t first_result_;
    int64_t size_;
  };

  /// There must be at least one result.
  Reduction(const Tensor& input, DimSet dims, Positions positions = Positions::Ignored);

  /// How many elements go into each result.
  int64_t length() const { return length_; }

  void for_each_group(FunctionRef<void(const Group&)> body) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;      ///< of the input
    int64_t index_step;  ///< among the results if the axis is kept, and among the positions if it is reduced
  };
  /// Never empty. The first kept axis and the first reduced one span the blocks that folds are given.
  using Axes = SmallVector<Axis, 4>;

  static void arrange(Axes& axes);
  void choose_blocks();

  Access access_;
  DType dtype_;
  Axes kept_;
  Axes reduced_;
  int64_t length_ = 1;
  bool folds_rows_ = true;  ///< whether vectors run along the reduced axis, rather than across results
  int64_t group_width_ = 1;
  int64_t group_count_ = 1;
  int64_t piece_count_ = 1;
};

template <class T>
using Totals = std::array<T, Reduction::kWidestGroup>;

}  // namespace rushlight::cpu
