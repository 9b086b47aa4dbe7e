#include "ops/joining.h"

#include <vector>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/device/joining.h"

namespace rushlight::cuda {
namespace {

constexpr int64_t kWidestUnit = 16;

/// Copies many pieces in one launch, if they and the target are dense in one order. Each is then so many rows of bytes.
bool try_join_rows(const Strided& target, List<Strided> pieces, int64_t dim, bool is_new) {
  if (pieces.size() < 2 || !is_dense(target.sizes, target.strides) || target.sizes[dim] == 1) return false;
  const int64_t unit = itemsize(target.dtype);
  const int64_t slice = target.strides[dim];
  const int64_t row = slice * target.sizes[dim];
  auto alignment = static_cast<uint64_t>(reinterpret_cast<intptr_t>(target.data) | kWidestUnit);
  for (const Strided& piece : pieces) {
    const int64_t length = is_new ? 1 : piece.sizes[dim];
    Dims expected(target.strides);
    for (int64_t& stride : expected) stride = stride > slice ? stride / target.sizes[dim] * length : stride;
    if (is_new) expected.erase(dim);
    if (piece.dtype != target.dtype || !same_strides(piece.sizes, piece.strides, expected)) return false;
    alignment |= reinterpret_cast<uintptr_t>(piece.data) | static_cast<uint64_t>(length * slice * unit);
  }
  const auto bytes = static_cast<int64_t>(alignment & -alignment);
  if (product(target.sizes) * unit / bytes > INT32_MAX) return false;

  const DeviceKernel kernel("cuda/device/joining.cuh", "JoinRows", {bits_dtype(bytes)});
  JoinParameters p{.target = target.data, .row = static_cast<uint32_t>(row * unit / bytes)};
  const int64_t rows = product(target.sizes) / row;
  uint32_t column = 0;
  int64_t blocks = 0;
  for (const Strided& piece : pieces) {
    const auto width = static_cast<uint32_t>(product(piece.sizes) / rows * unit / bytes);
    p.pieces[p.count++] = {piece.data, static_cast<uint32_t>(blocks), column, width,
                           static_cast<uint32_t>(rows * width)};
    column += width;
    blocks += ceil_div(rows * width, kJoinThreads * kJoinDepth);
    if (p.count < kMostPieces && &piece != &pieces.back()) continue;
    kernel.launch({std::exchange(blocks, 0)}, {kJoinThreads}, p);
    p.count = 0;
  }
  return true;
}

/// Copies the tensors into consecutive stretches of `out` along `dim`, which they lack if `is_new`.
void join(const Tensor& out, TensorList tensors, int64_t dim, bool is_new) {
  dim = wrap_dim(dim, out.dim());
  std::vector<Opened> opened;
  for (const Tensor& tensor : tensors) {
    if (tensor.numel() > 0) opened.push_back(Opened::read(tensor));
  }
  const std::vector<Strided> pieces(opened.begin(), opened.end());
  const Opened target = Opened::write(out);
  if (try_join_rows(target, {pieces.data(), std::ssize(pieces)}, dim, is_new)) return;
  Dims strides(target.strides());
  const int64_t step = strides[dim] * out.itemsize();
  if (is_new) strides.erase(dim);
  std::byte* first = target.data();
  for (const Strided& piece : pieces) {
    copy_strided(piece.sizes, {first, piece.sizes, strides, out.dtype()}, piece);
    first += (is_new ? 1 : piece.sizes[dim]) * step;
  }
}

const KernelFamily family([] {
  implement(ops::cat, [](const Tensor& out, TensorList tensors, int64_t dim) { join(out, tensors, dim, false); });
  implement(ops::stack, [](const Tensor& out, TensorList tensors, int64_t dim) { join(out, tensors, dim, true); });
});

}  // namespace
}  // namespace rushlight::cuda
