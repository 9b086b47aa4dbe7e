// How a fused kernel walks its shape.
#pragma once

#include "cpu/convert.h"
#include "ops/fused.h"

namespace rushlight::cpu::fused {

/// Cuts a shape into boxes that stay in the cache, in the order in which the tensors lie in memory.
///
/// Unlike a tile of `Loop`, a box spans as many axes as it takes to fill it, so one awkwardly strided tensor costs one
/// gather and does not shorten every instruction. Its axes are of one kind, reduced or kept, and then perhaps of the
/// other, which makes it a matrix for the folds. The boxes of one group have the same results and follow each other.
/// Shape and strides alone decide all this.
class Boxes {
 public:
  template <class T>
  using PerTensor = std::array<T, ops::fusion::kMostTensors>;

  struct Axis {
    int64_t size = 1;
    bool is_reduced = false;
    int64_t extent = 1;  ///< of a whole box
    int64_t count = 1;   ///< of boxes
    PerTensor<int64_t> steps{};
  };

  /// A position in the walk.
  class Cursor {
   public:
    Cursor(const Boxes& boxes, int64_t box);
    void advance();

    std::byte* data(int64_t tensor) const { return data_[tensor]; }
    /// How many elements. A box at an edge has fewer than the others.
    int64_t size() const { return size_; }
    /// How many results its elements go into.
    int64_t result_count() const { return result_count_; }

    /// Copies between a tensor and a dense array, in the box's order.
    void gather(int64_t tensor, std::byte* to) const;
    void scatter(int64_t tensor, std::byte* from) const;
    /// For a reduced tensor. The totals are converted.
    void store_totals(int64_t tensor, std::byte* totals, DType dtype) const;

   private:
    void measure();
    template <class Move>
    void for_each_plane(int64_t tensor, Ints extents, std::byte* dense, int64_t unit, const Move& move) const;

    const Boxes& boxes_;
    Dims index_;    // by axis
    Dims extents_;  // of the axes that the box spans
    int64_t size_ = 0;
    int64_t result_count_ = 0;
    PerTensor<std::byte*> data_;
  };

  /// The tensors broadcast to `shape`, and so reduced ones have a size of 1 in `reduced`. Those from `first_output` on
  /// have the first say in the order, unless they are reduced.
  Boxes(Ints shape, DimSet reduced, List<Strided> tensors, int64_t first_output);

  /// The most elements in a box, and the most results.
  int64_t capacity() const { return capacity_; }
  int64_t group_width() const { return group_width_; }
  int64_t group_count() const { return group_count_; }
  int64_t boxes_in_group() const { return boxes_in_group_; }
  /// Whether the reduced axes are a box's inner ones.
  bool reduces_rows() const { return axes_[0].is_reduced; }
  /// If they are not, how many of its rows a fold should take as one, each with totals of its own. A power of two.
  int64_t rows_abreast() const;

  /// Whether the tensor's part of any box lies in memory in the box's order, with no gaps.
  bool is_dense(int64_t tensor) const;
  bool is_uniform(int64_t tensor) const;
  const std::byte* end_of(int64_t tensor) const;

 private:
  bool is_inside(const Axis& a, const Axis& b) const;
  void merge_axes();
  bool choose_square();
  bool has_windows() const;
  void choose_extents();
  void count_boxes();

  List<Strided> tensors_;
  Dims by_say_;                // the tensors that decide the order
  SmallVector<Axis, 4> axes_;  // innermost first; at least two
  Dims order_;                 // the axes with several boxes, from the one that the walk changes most often
  int64_t spanned_ = 2;        // how many of the first axes a box may span
  int64_t capacity_ = 1;
  int64_t group_width_ = 1;
  int64_t group_count_ = 1;
  int64_t boxes_in_group_ = 1;
};

}  // namespace rushlight::cpu::fused
