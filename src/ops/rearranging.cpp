// Copies in which the elements are reordered, repeated or left out by their position.
#include "ops/rearranging.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/cumulative.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

using OptionalInt = std::optional<int64_t>;

Tensor roll_along(const Tensor& input, int64_t shift, int64_t dim) {
  check<ErrorKind::Index>(input.dim() > 0, "a 0-dim tensor has no dimension ", dim);
  const int64_t length = input.size(dim);
  const int64_t moved = length > 0 ? (shift % length + length) % length : 0;
  const Tensors parts = split_with_sizes.results(input, Ints{length - moved, moved}, dim);
  return cat(TensorList{parts[1], parts[0]}, dim);
}

int64_t times(int64_t size, int64_t repeats) {
  check(repeats >= 0, "the number of repeats cannot be negative, but got ", repeats);
  return checked_numel({size, repeats});
}

void check_output_size(OptionalInt promised, int64_t found) {
  if (promised) check(*promised == found, "output_size is ", *promised, ", but the repeats sum to ", found);
}

Tensor repeat_each(const Tensor& input, int64_t repeats, OptionalInt dim, OptionalInt output_size) {
  const Tensor source = dim ? input : flatten(input);
  const int64_t length = times(source.size(dim.value_or(0)), repeats);
  check_output_size(output_size, length);
  const Tensor positions = arange(0, length, 1, DType::Int64, input.device());
  // Transposing the source first is quicker than transposing each of its repetitions.
  return index_select(contiguous(source), dim.value_or(0), floor_divide(positions, std::max<int64_t>(repeats, 1)));
}

void check_are_matrices(const Tensor& input) {
  check(input.dim() >= 2, "expected at least 2 dimensions, but the shape is ", input.sizes());
}

Tensor empty_matrices(const Tensor& input) { return Tensor::empty(input.sizes(), input.dtype(), input.device()); }

/// Each rising sequence of `length` positions below `count`, as a row. Neighbours differ by at least `gap`.
Tensor rising_positions(int64_t count, int64_t length, int64_t gap) {
  if (count - gap * (length - 1) <= 0) return empty(Ints{0, length}, DType::Int64);
  Tensor rows = unsqueeze(arange(0, count - gap * (length - 1)), 1);
  for (int64_t left = length - 2; left >= 0; --left) {
    // Each row goes on with every position that leaves room for the rest.
    const int64_t limit = count - gap * left;
    const Tensor choices = (limit - gap) - select(rows, 1, -1);
    const Tensor parents = repeat_positions(choices);
    const Tensor next = arange(limit, limit + parents.numel()) - index_select(cumsum(choices, 0), 0, parents);
    rows = cat(TensorList{index_select(rows, 0, parents), unsqueeze(next, 1)}, 1);
  }
  return rows;
}

}  // namespace

Dims copies_and_sizes(Ints input_sizes, Ints repeats) {
  Dims shape;
  for (int64_t i = 0, dim = input_sizes.size() - repeats.size(); i < repeats.size(); ++i, ++dim) {
    shape.extend({repeats[i], dim >= 0 ? input_sizes[dim] : 1});
  }
  return shape;
}

const Op flip{{
    .signature = "flip(Tensor input, int... dims)",
    .doc = "A copy with the order along each of dims reversed.",
    .traits = Complex,
    .shape =
        [](const Tensor& input, Ints dims) {
          [[maybe_unused]] const DimSet distinct(dims, input.dim());
          return Tensor::empty_like(input);
        },
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, Ints dims) { return flip(grad, dims); },
}};

const Op fliplr{{
    .signature = "fliplr(Tensor input)",
    .doc = "A copy with the order along dimension 1 reversed.",
    .composite =
        [](const Tensor& input) {
          check(input.dim() >= 2, "expected at least 2 dimensions, but the shape is ", input.sizes());
          return flip(input, 1);
        },
}};

const Op flipud{{
    .signature = "flipud(Tensor input)",
    .doc = "A copy with the order along dimension 0 reversed.",
    .composite =
        [](const Tensor& input) {
          check(input.dim() >= 1, "expected at least 1 dimension, but got a 0-dim tensor");
          return flip(input, 0);
        },
}};

const Op rot90{{
    .signature = "rot90(Tensor input, int k=1, int[]? dims=None)",
    .doc = "A copy that is turned k quarters from the first of dims toward the second. By default they are 0 and 1.",
    .composite =
        [](const Tensor& input, int64_t k, std::optional<Ints> dims) {
          const Dims plane = dims ? Dims(*dims) : Dims{0, 1};
          check(plane.size() == 2 && input.dim() >= 2 &&
                    wrap_dim(plane[0], input.dim()) != wrap_dim(plane[1], input.dim()),
                "expected two different dimensions of the shape ", input.sizes(), ", but got ", plane);
          const int64_t quarters = (k % 4 + 4) % 4;
          if (quarters == 0) return clone(input, MemoryFormat::Contiguous);
          if (quarters == 2) return flip(input, plane);
          Tensor result = flip(input, plane[quarters == 1 ? 1 : 0]);
          transpose.in_place(result, plane[0], plane[1]);
          return result;
        },
}};

const Op roll{{
    .signature = "roll(Tensor input, int[] shifts, int[]? dims=None)",
    .doc = "Shifts the elements along dims, wrapping around. Without dims, shifts them in row-major order.",
    .composite =
        [](const Tensor& input, Ints shifts, Ints dims) {
          check(!shifts.empty() && shifts.size() == std::max<int64_t>(dims.size(), 1), "the shifts ", shifts,
                " do not match the dimensions ", dims);
          if (dims.empty()) return view(roll_along(flatten(input), shifts[0], 0), input.sizes());
          Tensor result = input;
          for (int64_t i = 0; i < dims.size(); ++i) result = roll_along(result, shifts[i], dims[i]);
          return result;
        },
}};

const Op repeat{{
    .signature = "repeat(Tensor input, int... repeats)",
    .doc = "Lays copies of the whole tensor side by side, so many along each dimension.",
    .traits = MethodOnly | Complex,
    .shape =
        [](const Tensor& input, Ints repeats) {
          check(repeats.size() >= input.dim(), "the repeats ", repeats, " have fewer dimensions than the shape ",
                input.sizes());
          const Dims split = copies_and_sizes(input.sizes(), repeats);
          Dims shape;
          for (int64_t i = 0; i < split.size(); i += 2) shape.push_back(times(split[i + 1], split[i]));
          return Tensor::empty(shape, input.dtype(), input.device());
        },
    .gradient =
        [](const Tensor& grad, const Tensor& input, Ints repeats) {
          const Dims split = copies_and_sizes(input.sizes(), repeats);
          Dims copies;
          for (int64_t i = 0; i < split.size(); i += 2) copies.push_back(i);
          return reshape(sum(reshape(grad, split), copies), input.sizes());
        },
}};

const Op tile{{
    .signature = "tile(Tensor input, int... dims)",
    .doc = "As repeat, with missing leading counts taken as 1.",
    .composite =
        [](const Tensor& input, Ints dims) {
          Dims repeats(std::max<int64_t>(input.dim() - dims.size(), 0), 1);
          repeats.extend(dims);
          return repeat(input, repeats);
        },
}};

const Op repeat_by_tensor{{
    .signature = "repeat_interleave(Tensor input, Tensor repeats, int? dim=None, *, int? output_size=None)",
    .doc = "Repeats each slice along dim, or each element, in place: as often as repeats says for it, or for all.",
    .composite =
        [](const Tensor& input, const Tensor& repeats, OptionalInt dim, OptionalInt output_size) {
          const Tensor source = dim ? input : flatten(input);
          const int64_t length = source.size(dim.value_or(0));
          check(repeats.dim() <= 1 && (repeats.numel() == 1 || repeats.numel() == length), "expected 1 or ", length,
                " repeats, but got the shape ", repeats.sizes());
          return index_select(source, dim.value_or(0), repeat_positions(expand(repeats, length), output_size));
        },
}};

const Op repeat_by_count{{
    .signature = "repeat_interleave(Tensor input, int repeats, int? dim=None, *, int? output_size=None)",
    .composite = repeat_each,
}};

const Op repeat_positions{{
    .signature = "repeat_interleave(Tensor repeats, *, int? output_size=None)",
    .doc = "Each position i of the vector repeats, repeats[i] times.",
    .traits = FunctionOnly,
    .check =
        [](const Tensor& repeats) {
          check(repeats.dim() == 1, "the repeats must be a vector, but have the shape ", repeats.sizes());
          check<ErrorKind::NotImplemented>(repeats.dtype() == DType::Int64 || repeats.dtype() == DType::Int32,
                                           "expected int64 or int32 repeats, but got ", repeats.dtype());
        },
}};

const Op combinations{{
    .signature = "combinations(Tensor input, int r=2, bool with_replacement=False)",
    .doc = "Each choice of r elements of a vector, as a row, in the order of itertools.combinations.",
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input, int64_t r, bool with_replacement) {
          check(input.dim() == 1, "expected a vector, but got the shape ", input.sizes());
          check(r >= 0, "r must be non-negative, but got ", r);
          if (r == 0) return empty(0, input.dtype(), input.device());
          return pick(input,
                      TensorList{to(rising_positions(input.numel(), r, with_replacement ? 0 : 1), input.device())});
        },
}};

const Op tril{{
    .signature = "tril(Tensor input, int diagonal=0)",
    .doc = "Zeroes each matrix above the given diagonal. 0 is the main one, and positive ones lie above it.",
    .traits = Updates | InPlace | Complex,
    .check = check_are_matrices,
    .shape = empty_matrices,
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, int64_t offset) { return tril(grad, offset); },
}};

const Op triu{{
    .signature = "triu(Tensor input, int diagonal=0)",
    .doc = "Zeroes each matrix below the given diagonal. 0 is the main one, and positive ones lie above it.",
    .traits = Updates | InPlace | Complex,
    .check = check_are_matrices,
    .shape = empty_matrices,
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, int64_t offset) { return triu(grad, offset); },
}};

}  // namespace rushlight::ops
