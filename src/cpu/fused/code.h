// A fused program as a list of calls to block functions, converters and folds.
#pragma once

#include "cpu/convert.h"
#include "cpu/folds.h"
#include "cpu/fused/links.h"
#include "ops/fused.h"

namespace rushlight::cpu::fused {

/// The steps that compute one box of elements. They read and write numbered slots, of which the first are the program's
/// inputs and outputs. A slot is either dense, with an element for each of the box's, or uniform: one value, repeated
/// to fill `kChunkBytes`.
struct Code {
  enum class Action : uint8_t {
    Compute,
    Chain,  ///< `output` is the number of its first link
    Convert,
    Copy,
    Spread,  ///< fills the output with the first element of the input, converted
    Fold,    ///< `output` is the number of a reduction
  };

  struct Step {
    Action action;
    DType from = DType::Float32;
    DType to = DType::Float32;
    uint32_t repeated = 0;
    BlockFunction function = nullptr;
    const FormulaLinks* links = nullptr;  ///< the same as `function`
    const ChainParts* chain = nullptr;
    RunConverter convert = nullptr;
    SmallVector<int32_t, 4> inputs;
    int32_t output = 0;
  };

  enum class Home : uint8_t {
    Buffer,
    Chunk,  ///< for a uniform value, and for one that does not outlive its chain
    Constant,
  };
  struct Slot {
    DType dtype;
    Home home;
    int32_t place = -1;  ///< among the buffers, the chunks or the constants
  };

  struct alignas(kAlignment) Constant {
    std::array<std::byte, kChunkBytes> bytes;
  };

  struct Reduction {
    const Fold* fold;
    int32_t tensor;
    bool is_mean;
  };

  /// The first `target_count` outputs may lie where inputs do. Bit `i` of `uniform_inputs` is set if input `i` has one
  /// value throughout a box; its slot then points at that value.
  Code(const ops::fusion::Program& program, int64_t target_count, uint32_t uniform_inputs);

  /// These write the uniform slots, and only have to run again when a uniform input has moved.
  std::vector<Step> prologue;
  std::vector<Step> steps;
  std::vector<Slot> slots;
  std::vector<Link> links;
  std::vector<Constant> constants;
  std::vector<Reduction> reductions;
  /// Each tensor has a buffer of its own, for when its elements do not lie densely. The others are reused.
  int32_t buffer_count = 0;
  int32_t tensor_count = 0;
  int32_t chunk_count = 0;
  int64_t widest_itemsize = 1;
  /// The work for one element, where an addition is 1.
  int64_t cost = 1;
};

/// The last stage of making the code.
void make_chains(Code& code);

}  // namespace rushlight::cpu::fused
