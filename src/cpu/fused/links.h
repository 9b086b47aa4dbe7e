// Formulas that hand their results to each other in registers.
//
// A block function loads and stores every vector, which for a cheap formula takes several times as long as the formula.
// A link works on a chunk of eight vectors, which is as many as calling conventions pass in registers, and ends by
// jumping to the next link. So a chain of links runs much as a loop that was compiled for it would.
#pragma once

#include "cpu/pointwise.h"

namespace rushlight::cpu::fused {

/// The size of a chunk with the widest vectors, and a multiple of its size with any others.
inline constexpr int64_t kChunkBytes = 512;

struct Link {
  using Code = void (*)();
  static constexpr int64_t kMostOperands = 4;

  struct Operand {
    int32_t slot = 0;
    int32_t mask = 0;  ///< for the chunk's offset: all ones if the slot is dense, and zero if it is uniform
  };

  Code code = nullptr;
  std::array<Operand, kMostOperands> operands{};
};

/// The links of one formula: entry `i` takes operand `i` from the registers, and the others from memory.
using FormulaLinks = std::array<Link::Code, 2>;

/// The other links for one floating-point type.
struct ChainParts {
  /// Runs a chain over `count` elements. It reads to the end of the last chunk.
  void (*run)(const Link* first, std::byte* const* slots, int64_t count) = nullptr;
  // These move a chunk between the registers and their first operand.
  Link::Code load = nullptr;
  Link::Code store = nullptr;
  Link::Code store_exactly = nullptr;  ///< nothing beyond the last element
  Link::Code end = nullptr;
};

// Both give null if there is nothing for the dtype or the processor.
const ChainParts* chain_parts(DType lanes);
/// The results are those of the function that `choose_function` gives.
const FormulaLinks* formula_links(const Op& op, Args numbers, DType lanes);

}  // namespace rushlight::cpu::fused
