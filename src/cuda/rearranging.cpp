// Kernels that are a few strided copies, seen the right way.
#include "ops/rearranging.h"

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "ops/shuffles.h"
#include "ops/strided.h"
#include "ops/strided_copies.h"

namespace rushlight::cuda {
namespace {

constexpr DeviceFunction kKeepUpTo{
    "keep_up_to",
    "template <class T> void keep_up_to(T& y, T x, int64_t place, int64_t last) { y = place <= last ? x : T(); }"};

void copy_whole(const Strided& to, const Strided& from) { copy_strided(to.sizes, to, from); }

void regroup(const Tensor& result, const Tensor& input, int64_t /*arrangement*/, Ints factors, Ints order) {
  const Opened in = Opened::read(input);
  const Opened out = Opened::write(result);
  const Dims shape = ops::permuted(factors, order);
  const Dims from = ops::permuted(ops::split_strides(input.sizes(), in.strides(), factors), order);
  const Dims to = ops::split_strides(result.sizes(), out.strides(), shape);
  copy_strided(shape, {out.data(), shape, to, result.dtype()}, {in.data(), shape, from, input.dtype()});
}

template <bool IsLower>
void triangle(const Tensor& out, const Tensor& /*input*/, int64_t diagonal) {
  const int64_t sign = IsLower ? 1 : -1;
  const int64_t limit = sign * std::clamp(diagonal, -out.size(-2), out.size(-1));
  const Opened matrices = Opened::write(out);
  for_each_element(kKeepUpTo, out.sizes(), {as_bits(matrices)},
                   {as_bits(matrices), Input::positions(out.sizes().last(2), {-sign, sign}), Input::integer(limit)});
}

Tensors strided_add(const Launch& launch, const Tensor& input, int64_t /*length*/, Ints stride, int64_t offset,
                    Args args) {
  if (input.numel() > 0 && may_overlap_itself(input.sizes(), stride)) return through_cpu(launch, args);
  const Tensor& out = launch.results[0];
  fill_elements(out, 0);
  if (input.numel() > 0) copy_elements(out.alias(input.sizes(), stride, offset), input);
  return {};
}

const KernelFamily family([] {
  ops::StridedCopies<Strided, copy_whole, fill_elements>::implement_all(implement);
  implement(ops::regroup, regroup);
  implement(ops::tril, triangle<true>);
  implement(ops::triu, triangle<false>);
  implement(ops::strided_add, strided_add);
});

}  // namespace
}  // namespace rushlight::cuda
