// The steps that a fused program can stand for, and their translation into one.
#pragma once

#include <unordered_map>

#include "graph/passes.h"
#include "ops/fused.h"

namespace rushlight::graph {

/// A step as the fuser sees it. Its variables are originals.
struct Member {
  int32_t index;
  Ints shape;         ///< that it runs over; borrowed from a variable
  Ids reads;          ///< apart from constants, and once for each argument
  Id made = kAbsent;  ///< its result, or what it writes
  bool is_in_place = false;
  std::optional<Dims> reduced;
  int64_t constant_elements = 0;  ///< in the constants that it would otherwise read from memory
};

/// Knows where the elements of each variable of a lowered graph come from.
class Sources {
 public:
  explicit Sources(const Editor& editor);

  /// Looks through views that change nothing, such as `detach`.
  Id original(Id id) const;
  bool is_renaming(int32_t index) const;

  /// Nothing if the device cannot fuse the step, or if it is computed ahead of time.
  std::optional<Member> as_member(int32_t index) const;
  /// The step that does the work of the members, which are in order, and gives or writes the variables `needed`.
  Step fuse(const std::vector<Member>& members, const Ids& needed) const;

  /// The number that a `fill` has left in every element of the variable, when the step `index` reads it.
  std::optional<Scalar> constant(Id id, int32_t index) const;

 private:
  const Editor& editor_;
  std::unordered_map<Id, Id> originals_;
};

}  // namespace rushlight::graph
