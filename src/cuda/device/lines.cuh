// A team of threads that shares one line of a dense array. A kernel is written once for all three kinds:
//
//     const Line line(p.lines, in);
//     const Values<Line, T> x(line, in + line.origin, 0);
//     line.for_each([&](int slot, auto first) { const auto values = x(slot, first); ... });
//     line.merge(total, add);
//
// Threads beyond the last line get one of no length, and still take part in every merge.
#pragma once

#include "cuda/device/lines.h"
#include "cuda/device/team.cuh"

namespace rushlight::cuda {

template <class T, int Width>
struct Numbers {
  T lanes[Width];

  T& operator[](int lane) { return lanes[lane]; }
  T operator[](int lane) const { return lanes[lane]; }
};

/// Its vectors start where those of `lead` are aligned, which may be before the row does.
template <class T, class Column>
struct Row {
  using Number = Wide<T>;
  static constexpr int kWidth = line_width(sizeof(T));
  using Lanes = Numbers<Number, kWidth>;

  int64_t number;
  int64_t origin;
  Column length;
  Column start;

  Row(const LineShape& shape, const T* lead) {
    number = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
    origin = number * shape.length;
    length = number < shape.count ? shape.length : 0;
    start = static_cast<int>(threadIdx.x * kWidth - reinterpret_cast<uint64_t>(lead + origin) / sizeof(T) % kWidth);
  }

  bool is_leader() const { return threadIdx.x == 0 && length > 0; }
  bool covers(Column column) const { return column >= 0 && column < length; }
  template <class U>
  bool holds_vector(const U* row, Column first) const {
    return first >= 0 && first + kWidth <= length && Vector<U, kWidth>::can_start_at(row + first);
  }

  /// As words, so that nothing waits for the load until they are unpacked.
  template <class U>
  using Packed = Vector<uint32_t, kWidth * sizeof(U) / 4>;

  template <class U>
  Packed<U> fetch(const U* row, Column first, Number filler) const {
    if (holds_vector(row, first)) return Packed<U>::load(reinterpret_cast<const uint32_t*>(row + first));
    Vector<U, kWidth> vector;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) vector[lane] = covers(first + lane) ? row[first + lane] : cast<U>(filler);
    return bit_cast<Packed<U>>(vector);
  }
  template <class U>
  static Lanes unpack(Packed<U> packed) {
    const auto vector = bit_cast<Vector<U, kWidth>>(packed);
    Lanes values;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) values[lane] = widen(vector[lane]);
    return values;
  }
  template <class U>
  Lanes load(const U* row, Column first, Number filler) const {
    return unpack<U>(fetch(row, first, filler));
  }

  void store(T* row, Column first, const Lanes& values) const {
    Vector<T, kWidth> vector;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) vector[lane] = cast<T>(values[lane]);
    if (holds_vector(row, first)) return vector.store(row + first);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (covers(first + lane)) row[first + lane] = vector[lane];
    }
  }

  template <class Total, class Merge>
  static Total merge(Total total, Merge how) {
    return merge_along_x(total, how);
  }
};

/// A row that is read once, and stays in registers.
template <class T>
struct HeldRow : Row<T, int> {
  using Row<T, int>::Row;
  static constexpr int kSlots = line_slots(sizeof(T));

  /// With `Everywhere`, also the slots that lie beyond the row.
  template <bool Everywhere = false, class Visit>
  void for_each(Visit visit) const {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const int first = this->start + slot * blockDim.x * this->kWidth;
      if (Everywhere || first < this->length) visit(slot, first);
    }
  }
};

/// A row that is too long for that, and is read again in each pass.
template <class T>
struct StreamedRow : Row<T, int64_t> {
  using Row<T, int64_t>::Row;
  static constexpr int kSlots = 0;

  template <class Visit>
  void for_each(Visit visit) const {
#pragma unroll 2
    for (int64_t first = this->start; first < this->length; first += blockDim.x * this->kWidth) visit(0, first);
  }
};

/// A line whose elements lie apart. Neighbouring threads take neighbouring lines.
template <class T>
struct Column {
  using Number = Wide<T>;
  static constexpr int kWidth = 1;
  static constexpr int kSlots = 0;
  using Lanes = Numbers<Number, 1>;

  int64_t origin;
  int64_t end;
  int64_t step;

  Column(const LineShape& shape, const T*) : step(shape.inner) {
    const int64_t number = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    origin = number / step * shape.length * step + number % step;
    end = number < shape.count ? shape.length * step : 0;
  }

  template <class Visit>
  void for_each(Visit visit) const {
#pragma unroll 4
    for (int64_t offset = threadIdx.y * step; offset < end; offset += blockDim.y * step) visit(0, offset);
  }
  Lanes load(const T* line, int64_t offset, Number) const { return {widen(line[offset])}; }
  void store(T* line, int64_t offset, const Lanes& values) const { assign(line[offset], values[0]); }

  template <class Total, class Merge>
  static Total merge(Total total, Merge how) {
    return merge_along_y<kLineThreads>(total, how);
  }
};

/// One operand's elements of a line, with `filler` where a vector reaches beyond it.
template <class Line, class T>
struct Values {
  const Line& line;
  const T* elements;
  typename Line::Number filler;
  Vector<uint32_t, 4> held[Line::kSlots > 0 ? Line::kSlots : 1];

  Values(const Line& along, const T* first, typename Line::Number beyond)
      : line(along), elements(first), filler(beyond) {
    if constexpr (Line::kSlots > 0)
      line.template for_each<true>([&](int slot, int at) { held[slot] = line.fetch(elements, at, filler); });
  }

  typename Line::Lanes operator()(int slot, auto first) const {
    if constexpr (Line::kSlots > 0) {
      return Line::template unpack<T>(held[slot]);
    } else {
      return line.load(elements, first, filler);
    }
  }
};

struct Adding {
  template <class T>
  T operator()(T a, T b) const {
    return a + b;
  }
  template <class T>
  Numbers<T, 2> operator()(Numbers<T, 2> a, Numbers<T, 2> b) const {
    return {a[0] + b[0], a[1] + b[1]};
  }
};

}  // namespace rushlight::cuda
