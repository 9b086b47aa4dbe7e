#include "ops/joining.h"

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

/// Copies the tensors into consecutive stretches of `out` along `dim`, which they lack if `is_new`.
void join(const Tensor& out, TensorList tensors, int64_t dim, bool is_new) {
  dim = wrap_dim(dim, out.dim());
  const Access target = Access::write(out);
  Dims strides(target.strides());
  const int64_t step = strides[dim] * out.itemsize();
  if (is_new) strides.erase(dim);
  const bool is_row_major = out.is_contiguous() && target.strides() == out.strides();
  const int64_t rows = product(out.sizes().first(dim));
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
