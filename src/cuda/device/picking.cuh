// Functions that take `indices` end with an entry and a `Ruler` for each indexed dimension. Every entry is checked as
// it is used, and one that is out of bounds is reported and touches nothing.
#pragma once

#include "cuda/device/faults.cuh"
#include "cuda/device/folds.cuh"
#include "cuda/device/picking.h"

namespace rushlight::cuda {

inline bool locate(int64_t&, Faults) { return true; }
bool locate(int64_t& offset, Faults faults, int64_t index, Ruler ruler, auto... others) {
  const int64_t wrapped = ruler.wraps && index < 0 ? index + ruler.size : index;
  if (static_cast<uint64_t>(wrapped) >= static_cast<uint64_t>(ruler.size)) {
    report(faults, ruler.fault, index, ruler.size, ruler.dim);
    return false;
  }
  offset += wrapped * ruler.step;
  return locate(offset, faults, others...);
}

template <class T>
void read_picked(T& y, int64_t offset, const T* elements, Faults faults, auto... indices) {
  y = locate(offset, faults, indices...) ? elements[offset] : T();
}

template <class T>
void write_picked(T value, int64_t offset, T* elements, Faults faults, auto... indices) {
  if (locate(offset, faults, indices...)) elements[offset] = value;
}

template <class Fold, class T>
void merge_atomically(T* address, T value) {
  if constexpr (kSame<Fold, Sum<int64_t>>) {
    atomicAdd(reinterpret_cast<uint64_t*>(address), static_cast<uint64_t>(value));
  } else if constexpr (kSame<Fold, Sum<T>>) {
    atomicAdd(address, value);
  } else {
    auto* word = reinterpret_cast<decltype(bits_of(value))*>(address);
    for (auto seen = *word;;) {
      const auto merged = bits_of(Fold::merge(bit_cast<T>(seen), value));
      const auto found = atomicCAS(word, seen, merged);
      if (found == seen) return;
      seen = found;
    }
  }
}

template <class Fold, class T>
void fold_into_picked(auto value, Fold, T factor, int64_t offset, T* elements, Faults faults, auto... indices) {
  if (locate(offset, faults, indices...)) merge_atomically<Fold>(elements + offset, factor * cast<T>(value));
}

// In a fixed order: the entries are sorted by their places, and one thread merges all that go to an element.

/// An entry that is out of bounds has the place -1.
void find_place(auto& place, int64_t& origin, int64_t offset, int64_t value_offset, Faults faults, auto... indices) {
  place = locate(offset, faults, indices...) ? offset : -1;
  origin = value_offset;
}

/// `sorted` has pairs of an entry's number and its key. Only the first of equal keys does anything.
template <class Fold, class T, class Bits>
void fold_in_order(int64_t offset, int64_t value_offset, int64_t rank, int64_t count, const Bits* sorted,
                   const auto* places, const int64_t* origins, T* elements, const T* values, Fold,
                   typename Fold::Element factor) {
  using Number = typename Fold::Element;
  const Bits key = sorted[2 * rank + 1];
  if (rank > 0 && sorted[2 * rank - 1] == key) return;
  const int64_t place = places[sorted[2 * rank]];
  if (place < 0) return;
  // The end is found first, in doubling steps, so that the loads below don't wait for each other.
  int64_t last = rank;
  int64_t step = 1;
  for (; last + step < count && sorted[2 * (last + step) + 1] == key; step *= 2) last += step;
  while ((step /= 2) > 0) last += last + step < count && sorted[2 * (last + step) + 1] == key ? step : 0;
  Number total = cast<Number>(elements[place + offset]);
#pragma unroll 4
  for (; rank <= last; ++rank)
    total = Fold::merge(total, factor * cast<Number>(values[origins[sorted[2 * rank]] + value_offset]));
  assign(elements[place + offset], total);
}

/// Here it is the last of equal keys.
template <class T>
void write_last(int64_t offset, int64_t value_offset, int64_t rank, int64_t count, const auto* sorted,
                const auto* places, const int64_t* origins, T* elements, const T* values) {
  if (rank + 1 < count && sorted[2 * rank + 3] == sorted[2 * rank + 1]) return;
  const int64_t place = places[sorted[2 * rank]];
  if (place >= 0) elements[place + offset] = values[origins[sorted[2 * rank]] + value_offset];
}

/// `count` is how many flags are set up to this one. `coordinates` has a column for each of the sizes, last first.
void list_coordinates(Bool flag, int64_t count, int64_t position, int64_t* coordinates, int64_t rows, auto... sizes) {
  if (!widen(flag)) return;
  int64_t dim = sizeof...(sizes);
  ((coordinates[--dim * rows + count - 1] = position % sizes, position /= sizes), ...);
}

}  // namespace rushlight::cuda
