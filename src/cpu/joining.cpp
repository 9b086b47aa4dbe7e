#include "ops/joining.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

// Pieces that interleave are copied in blocks of rows, of about this size, so that the result is written in one pass.
constexpr int64_t kBlockBytes = 16384;
constexpr int64_t kFewestRows = 16;
// A piece with rows this long writes whole pages by itself.
constexpr int64_t kLongRowBytes = 4096;

/// The step that walks these dimensions in row-major order, if one does.
std::optional<int64_t> single_step(Ints sizes, Ints strides) {
  int64_t step = 0;
  for (int64_t dim = sizes.size() - 1, inside = 1; dim >= 0; inside *= sizes[dim--]) {
    if (inside == 1) step = strides[dim];
    if (sizes[dim] != 1 && strides[dim] != step * inside) return std::nullopt;
  }
  return step;
}

/// Fills a dense `target`, whose columns are the `inner` dimensions from `dim` on and whose rows are all the others.
/// Says whether the pieces' strides let it.
bool interleave(Plane target, DType dtype, int64_t rows, TensorList tensors, int64_t dim, int64_t inner) {
  const auto of_columns = [&](Ints values) { return values.from(dim).first(inner); };
  const auto of_rows = [&](Ints values) {
    Dims outer(values.first(dim));
    outer.extend(values.from(dim + inner));
    return outer;
  };
  struct Piece {
    Access access;
    Plane source;
    Converter convert;
    int64_t first_column;
    int64_t columns;
  };
  std::vector<Piece> pieces;
  pieces.reserve(tensors.size());
  int64_t width = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() == 0) continue;
    Access access = Access::read(tensor);
    const auto row_step = single_step(of_rows(tensor.sizes()), of_rows(access.strides()));
    const auto column_step = single_step(of_columns(tensor.sizes()), of_columns(access.strides()));
    if (!row_step || !column_step) return false;
    const Plane source{access.data(), *column_step * tensor.itemsize(), *row_step * tensor.itemsize()};
    pieces.push_back({std::move(access), source, converter(dtype, tensor.dtype()), width, tensor.numel() / rows});
    width += pieces.back().columns;
  }
  const int64_t count = std::ssize(pieces);
  const int64_t height = std::max(kBlockBytes / target.row_step, kFewestRows);
  parallel_for(ceil_div(rows, height) * count, grain_for(height * width / count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / count * height, i = begin % count; begin < end; ++begin) {
      const Piece& piece = pieces[i];
      piece.convert(target.from(row, piece.first_column), piece.source.from(row, 0), std::min(height, rows - row),
                    piece.columns);
      if (++i < count) continue;
      i = 0;
      row += height;
    }
  });
  return true;
}

/// Copies the tensors into consecutive stretches of `out` along `dim`, which they lack if `is_new`.
void join(const Tensor& out, TensorList tensors, int64_t dim, bool is_new) {
  dim = wrap_dim(dim, out.dim());
  const Access target = Access::write(out);
  Dims strides(target.strides());
  const int64_t step = strides[dim] * out.itemsize();
  if (is_new) strides.erase(dim);
  const bool is_row_major = out.is_contiguous() && target.strides() == out.strides();
  const int64_t rows = product(out.sizes().first(dim));
  if (out.numel() > kGrain) {
    const bool joins_pixels = !is_row_major && !is_new && dim == 1 &&
                              same_strides(out.sizes(), target.strides(), channels_last_strides(out.sizes()));
    const int64_t columns = joins_pixels ? out.size(1) : out.numel() / rows;
    const Plane plane{target.data(), out.itemsize(), columns * out.itemsize()};
    const int64_t inner = joins_pixels ? 1 : out.dim() - dim - (is_new ? 1 : 0);
    if ((is_row_major || joins_pixels) && columns < out.numel() && plane.row_step / tensors.size() < kLongRowBytes &&
        interleave(plane, out.dtype(), out.numel() / columns, tensors, dim, inner))
      return;
  }
  Dims starts{0};
  for (const Tensor& tensor : tensors) {
    starts.push_back(starts.back() + (is_new ? 1 : ops::is_placeholder(tensor) ? 0 : tensor.size(dim)));
  }

  const auto copy_pieces = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Tensor& piece = tensors[i];
      if (piece.numel() == 0) continue;
      const Access source = Access::read(piece);
      std::byte* first = target.data() + starts[i] * step;
      if (is_row_major && piece.numel() <= kGrain && piece.is_contiguous() && source.strides() == piece.strides()) {
        const int64_t columns = piece.numel() / rows;
        converter(out.dtype(), piece.dtype())({first, out.itemsize(), out.numel() / rows * out.itemsize()},
                                              {source.data(), piece.itemsize(), columns * piece.itemsize()}, rows,
                                              columns);
      } else {
        copy_elements({first, piece.sizes(), strides, out.dtype()}, {piece, source});
      }
    }
  };
  // Large pieces are threaded one by one. Small ones are dealt out, unless they would interleave in memory.
  const int64_t typical = out.numel() / tensors.size();
  if (typical <= kGrain && rows == 1) {
    parallel_for(tensors.size(), grain_for(typical), copy_pieces);
  } else {
    copy_pieces(0, tensors.size());
  }
}

const KernelFamily family([] {
  implement(ops::cat, [](const Tensor& out, TensorList tensors, int64_t dim) { join(out, tensors, dim, false); });
  implement(ops::stack, [](const Tensor& out, TensorList tensors, int64_t dim) { join(out, tensors, dim, true); });
});

}  // namespace
}  // namespace rushlight::cpu
