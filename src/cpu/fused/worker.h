// One thread's share of a fused kernel.
#pragma once

#include "cpu/fused/boxes.h"
#include "cpu/fused/code.h"

namespace rushlight::cpu::fused {

/// Runs the code on one box after another, with scratch memory of its own.
class Worker {
 public:
  Worker(const Code& code, const Boxes& boxes, const ops::fusion::Program& program);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// The reductions go into `totals`, which has room for `totals_bytes` of each.
  void run(const Boxes::Cursor& box, std::byte* totals);

  static int64_t totals_bytes(const Boxes& boxes) { return round_up(boxes.group_width() * 8, kAlignment); }

 private:
  /// How the steps reach a tensor: where it lies, or through its buffer.
  struct Route {
    int64_t tensor;
    bool is_dense;
    int64_t granule;  ///< steps touch a multiple of this many elements, which is a power of two
    std::byte* buffer;
    const std::byte* buffered = nullptr;  ///< where the whole box that the buffer holds came from

    bool is_direct(const Boxes::Cursor& box) const { return is_dense && (box.size() & (granule - 1)) == 0; }
  };

  void load(const Boxes::Cursor& box);
  void perform(const Code::Step& step, int64_t count) const;
  void fold(const Code::Step& step, const Boxes::Cursor& box, std::byte* totals) const;

  static constexpr int64_t kInlineBytes = 32768;

  const Code& code_;
  const Boxes& boxes_;
  SmallVector<std::byte*, 64> slots_;
  Dims uniform_;
  SmallVector<Route, 6> inputs_;
  SmallVector<Route, 6> outputs_;
  bool has_started_ = false;
  bool needs_clearing_;
  std::byte* buffers_ = nullptr;
  std::byte* transposed_ = nullptr;  // after the other buffers
  Allocation spilled_;
  alignas(kAlignment) std::array<std::byte, kInlineBytes> inline_;
};

}  // namespace rushlight::cpu::fused
