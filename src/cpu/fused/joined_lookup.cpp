#include "ops/joined_lookup.h"

#include <algorithm>
#include <deque>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

// All pieces write to a block of rows of about this size before the next, so the result is written in one pass.
constexpr int64_t kBlockBytes = 65536;
constexpr int64_t kFewestRows = 128;
// Large tables miss the cache on nearly every row, so rows are asked for this far ahead.
constexpr int64_t kRowsAhead = 12;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kMostBytesAhead = 256;

/// A tensor's elements in row-major order, as so many rows of one dtype. A slice of a matrix is read where it lies.
class Rows {
 public:
  Rows(const Tensor& tensor, int64_t rows, DType dtype) : columns(tensor.numel() / rows) {
    const int64_t unit = itemsize(dtype);
    if (tensor.dtype() == dtype && tensor.dim() > 0 && tensor.dim() <= 2 && tensor.size(0) == rows) {
      const Access& access = access_.emplace(Access::read(tensor));
      plane = {access.data(), access.strides().back() * unit, access.strides()[0] * unit};
    } else {
      plane = {const_cast<std::byte*>(copy_.emplace(tensor, dtype).data<std::byte>()), unit, columns * unit};
    }
  }

  int64_t columns;
  Plane plane{};

 private:
  std::optional<Access> access_;
  std::optional<DenseInput> copy_;
};

class Piece {
 public:
  Piece(const Tensor& source, const Tensor& indices, int64_t rows, DType dtype)
      : entries_(indices.defined() ? indices : source, rows, indices.defined() ? DType::Int64 : dtype),
        table_(indices.defined() ? source : Tensor(), dtype),
        table_rows_(indices.defined() ? source.size(0) : -1),
        entry_bytes_((indices.defined() ? source.size(1) : 1) * itemsize(dtype)),
        dtype_(dtype) {}

  int64_t row_bytes() const { return entries_.columns * entry_bytes_; }

  void write(Plane target, int64_t first_row, int64_t rows) const {
    const Plane entries = entries_.plane.from(first_row, 0);
    if (table_rows_ < 0) {
      plane_copier(dtype_)(target, entries, rows, entries_.columns);
    } else if (entry_bytes_ % 16 == 0) {
      look_up<16>(target, entries, rows);
    } else if (entry_bytes_ % 4 == 0) {
      look_up<4>(target, entries, rows);
    } else {
      look_up<1>(target, entries, rows);
    }
  }

 private:
  /// Rows of embeddings are short, and a call of memcpy for each would cost more than the copy.
  template <int64_t Width>
  void look_up(Plane target, Plane entries, int64_t rows) const {
    using Chunk = std::array<std::byte, Width>;
    const int64_t chunks = entry_bytes_ / Width;
    const int64_t limit = table_rows_;
    const int64_t bytes_ahead = std::min(entry_bytes_, kMostBytesAhead);
    const auto* table = table_.data<Chunk>();
    for (int64_t row = 0, columns = entries_.columns; row < rows; ++row) {
      Chunk* to = &target.at<Chunk>(row, 0);
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t later = entries.at<int64_t>(std::min(row + kRowsAhead, rows - 1), column);
        for (int64_t i = 0; i < bytes_ahead && later >= 0 && later < limit; i += kLineBytes)
          __builtin_prefetch(table[later * chunks].data() + i);
        const int64_t index = entries.at<int64_t>(row, column);
        if (index < 0 || index >= limit) refuse(index, limit);
        const Chunk* from = table + index * chunks;
#pragma GCC unroll 4
        for (int64_t i = 0; i < chunks; ++i) *to++ = from[i];
      }
    }
  }

  [[noreturn, gnu::noinline]] static void refuse(int64_t index, int64_t size) {
    fail<ErrorKind::Index>("index ", index, " is out of bounds for dimension 0 with size ", size);
  }

  Rows entries_;  // the indices, or else the elements
  DenseInput table_;
  int64_t table_rows_;
  int64_t entry_bytes_;
  DType dtype_;
};

void join(const Tensor& out, TensorList sources, TensorList indices, Ints shape, int64_t dim) {
  const int64_t rows = product(shape.first(dim));
  std::deque<Piece> pieces;
  for (int64_t i = 0; i < sources.size(); ++i) pieces.emplace_back(sources[i], indices[i], rows, out.dtype());
  const Plane whole{out.data(), out.itemsize(), out.numel() / rows * out.itemsize()};
  const int64_t height = std::max(kBlockBytes / whole.row_step, kFewestRows);
  parallel_for(rows, grain_for(out.numel() / rows), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += height) {
      Plane target = whole.from(row, 0);
      for (const Piece& piece : pieces) {
        piece.write(target, row, std::min(height, end - row));
        target.data += piece.row_bytes();
      }
    }
  });
}

const KernelFamily family([] { implement(ops::joined_lookup, join); });

}  // namespace
}  // namespace rushlight::cpu
