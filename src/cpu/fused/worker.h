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

  static int64_t totals_bytes(const Boxes& boxes) {
    return round_up(boxes.group_width() * boxes.rows_abreast() * 8, kAlignment);
  }

 private:
  /// How the steps reach a tensor: where it lies, or through its buffer.
  struct Route {
    int64_t tensor;
    bool is_dense;
    int64_t unit;
    const std::byte* end;  ///< of the tensor, if a chain may read beyond a box
    std::byte* buffer;
    const std::byte* buffered = nullptr;  ///< where the whole box that the buffer holds came from

    bool is_direct(const Boxes::Cursor& box) const {
      return is_dense && (end == nullptr || end - box.data(tensor) >= round_up(box.size() * unit, kChunkBytes));
    }
  };

  void load(const Boxes::Cursor& box);
  void perform(const Code::Step& step, int64_t count) const;
  void fold(const Code::Step& step, const Boxes::Cursor& box, std::byte* totals) const;

  static constexpr int64_t kInlineBytes = 65536;

  const Code& code_;
  const Boxes& boxes_;
  SmallVector<std::byte*, 64> slots_;
  Dims uniform_;
  SmallVector<Route, 6> inputs_;
  SmallVector<Route, 6> outputs_;
  int64_t rows_abreast_;
  int64_t totals_bytes_;
  bool has_started_ = false;

  std::byte* transposed_ = nullptr;
  Allocation spilled_;
  alignas(kAlignment) std::array<std::byte, kInlineBytes> inline_;
};

}  // namespace rushlight::cpu::fused
