#include "cuda/lines.h"

#include "core/shape.h"

namespace rushlight::cuda {
namespace {

constexpr int64_t kBlockThreads = 128;
// With fewer threads than this in all, more of them share a line, and each waits for memory less often.
constexpr int64_t kThreadsToFill = int64_t{1} << 16;
// So many vectors are one cache line.
constexpr int64_t kSmallestTeam = 8;

}  // namespace

LinePlan::LinePlan(LineShape shape, DType dtype, const void* lead) {
  if (shape.inner > 1) {
    const int64_t across = threads_for(shape.count, kWarpThreads);
    const int64_t team = threads_for(std::min(shape.length, kThreadsToFill / shape.count), kLineThreads / across);
    line = specialization("Column", {dtype});
    block = {std::max(across, kBlockThreads / team), team};
    grid = {ceil_div(shape.count, block.x)};
    return;
  }
  const auto unit = static_cast<int>(itemsize(dtype));
  const int64_t width = line_width(unit);
  const bool is_aligned = shape.length % width == 0 && reinterpret_cast<intptr_t>(lead) % (width * unit) == 0;
  const int64_t vectors = ceil_div(shape.length + (is_aligned ? 0 : width - 1), width);
  const int64_t fewest = ceil_div(vectors, line_slots(unit));
  const int64_t wanted = std::min(vectors, std::max(kSmallestTeam, kThreadsToFill / shape.count));
  const int64_t team = threads_for(std::max(fewest, wanted), kLineThreads);
  line = specialization(fewest <= team ? "HeldRow" : "StreamedRow", {dtype});
  block = {team, ceil_div(kBlockThreads, team)};
  grid = {ceil_div(shape.count, block.y)};
}

}  // namespace rushlight::cuda
