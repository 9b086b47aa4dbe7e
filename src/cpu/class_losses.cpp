#include "ops/class_losses.h"

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

constexpr size_t kPageBytes = 4096;

[[noreturn, gnu::noinline]] void refuse_target(int64_t label, int64_t classes) {
  raise(ErrorKind::Index, {"Target ", label, " is out of bounds for ", classes, " classes"});
}

/// Calls `body(value, score)` for each target that is not ignored, with its element of `values` and that
/// of its class in `scores`. `values` has the target's shape, and `scores` also the classes.
template <class Body>
void for_each_target(const Strided& values, const Strided& scores, const Strided& target, int64_t ignore_index,
                     const Body& body) {
  const int64_t class_dim = scores.sizes.size() > 1 ? 1 : 0;
  const int64_t classes = scores.sizes[class_dim];
  const int64_t class_step = scores.strides[class_dim] * itemsize(scores.dtype);
  Dims strides(scores.strides);
  strides.erase(class_dim);
  const Loop loop(target.sizes, {target, values, {scores.data, target.sizes, strides, scores.dtype}});
  visit_bits(values.dtype, [&]<class Bits>() {
    // Most targets touch a cache line of their own, and with many classes a page too.
    const int64_t cost = classes * sizeof(Bits) < kPageBytes ? 8 : 32;
    const auto visit_tile = [=](const Loop::Tile& tile) {
      for (int64_t row = 0; row < tile.rows; ++row) {
        const Plane labels = tile.planes[0].from(row, 0);
        const Plane own = tile.planes[1].from(row, 0);
        const Plane first_scores = tile.planes[2].from(row, 0);
        for (int64_t i = 0, columns = tile.columns; i < columns; ++i) {
          const int64_t label = labels.at<int64_t>(0, i);
          if (label == ignore_index) continue;
          if (label < 0 || label >= classes) refuse_target(label, classes);
          body(own.at<Bits>(0, i), *reinterpret_cast<Bits*>(&first_scores.at<std::byte>(0, i) + label * class_step));
        }
      }
    };
    loop.for_each_tile(grain_for(cost), visit_tile, cost);
  });
}

void pick_targets(const Tensor& out, const Tensor& input, const Tensor& target, int64_t ignore_index) {
  const Access scores = Access::read(input);
  const Access labels = Access::read(target);
  fill_elements(out, 0);
  for_each_target({out, Access::write(out)}, {input, scores}, {target, labels}, ignore_index,
                  [](auto& value, auto& score) { value = score; });
}

void place_targets(const Tensor& out, const Tensor& values, const Tensor& target, int64_t ignore_index) {
  const Access given = Access::read(values);
  const Access labels = Access::read(target);
  fill_elements(out, 0);
  for_each_target({values, given}, {out, Access::write(out)}, {target, labels}, ignore_index,
                  [](auto& value, auto& score) { score = value; });
}

const KernelFamily family([] {
  implement(ops::pick_targets, pick_targets);
  implement(ops::place_targets, place_targets);
});

}  // namespace
}  // namespace rushlight::cpu
