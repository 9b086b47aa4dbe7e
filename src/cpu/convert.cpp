#include "cpu/convert.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/sweep.h"

namespace rushlight::cpu {
namespace {

// Elements that are not dense are gathered and scattered through buffers of this many, which stay in the L1 cache.
constexpr int64_t kBlock = 1024;
// From this width on, rows that are dense are converted where they lie.
constexpr int64_t kWideRow = 32;

bool is_one_run(Plane plane, int64_t unit, int64_t rows, int64_t columns) {
  return (columns == 1 || plane.column_step == unit) && (rows == 1 || plane.row_step == columns * unit);
}

/// Calls `visit(row, column, height, width)` for blocks of at most `kBlock` elements.
template <class Visit>
void for_each_block(int64_t rows, int64_t columns, const Visit& visit) {
  const int64_t widest = std::min(columns, kBlock);
  const int64_t tallest = rows * columns <= kBlock ? rows : kBlock / widest;
  for (int64_t row = 0; row < rows; row += tallest) {
    for (int64_t column = 0; column < columns; column += widest)
      visit(row, column, std::min(tallest, rows - row), std::min(widest, columns - column));
  }
}

Plane imaginary_part(Plane plane, DType dtype) {
  return {plane.data + itemsize(dtype) / 2, plane.column_step, plane.row_step};
}

}  // namespace

void Converter::operator()(Plane to, Plane from, int64_t rows, int64_t columns) const {
  if (to_ == from_) {
    plane_copier(to_)(to, from, rows, columns);
  } else if (run_ == nullptr) {
    convert_by_parts(to, from, rows, columns);
  } else if (is_one_run(to, itemsize(to_), rows, columns) && is_one_run(from, itemsize(from_), rows, columns)) {
    run_(to.data, from.data, rows * columns);
  } else if (to.column_step == itemsize(to_) && from.column_step == itemsize(from_) && columns >= kWideRow) {
    for (int64_t row = 0; row < rows; ++row) run_(to.from(row, 0).data, from.from(row, 0).data, columns);
  } else {
    convert_in_blocks(to, from, rows, columns);
  }
}

void Converter::convert_in_blocks(Plane to, Plane from, int64_t rows, int64_t columns) const {
  alignas(kAlignment) std::array<std::byte, kBlock * sizeof(double)> gathered;
  alignas(kAlignment) std::array<std::byte, kBlock * sizeof(Bits128)> converted;
  for_each_block(rows, columns, [&](int64_t row, int64_t column, int64_t height, int64_t width) {
    Plane source = from.from(row, column);
    if (!is_one_run(source, itemsize(from_), height, width)) {
      source = {gathered.data(), itemsize(from_), width * itemsize(from_)};
      plane_copier(from_)(source, from.from(row, column), height, width);
    }
    const Plane target = to.from(row, column);
    if (is_one_run(target, itemsize(to_), height, width)) {
      run_(target.data, source.data, height * width);
    } else {
      run_(converted.data(), source.data, height * width);
      plane_copier(to_)(target, {converted.data(), itemsize(to_), width * itemsize(to_)}, height, width);
    }
  });
}

void Converter::convert_by_parts(Plane to, Plane from, int64_t rows, int64_t columns) const {
  if (to_ == DType::Bool) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i)
        to.at<bool>(row, i) = Scalar::load(&from.at<std::byte>(row, i), from_).to<bool>();
    }
    return;
  }
  const Converter convert(real_dtype(to_), real_dtype(from_));
  if (!is_complex(to_)) return convert(to, from, rows, columns);
  if (is_complex(from_) && to.column_step == itemsize(to_) && from.column_step == itemsize(from_)) {
    return convert({to.data, to.column_step / 2, to.row_step}, {from.data, from.column_step / 2, from.row_step}, rows,
                   2 * columns);
  }
  if (!is_complex(from_) && from_ != real_dtype(to_) && run_converter(to_, real_dtype(to_)) != nullptr) {
    alignas(kAlignment) std::array<std::byte, kBlock * sizeof(double)> buffer;
    const int64_t unit = itemsize(real_dtype(to_));
    return for_each_block(rows, columns, [&](int64_t row, int64_t column, int64_t height, int64_t width) {
      const Plane parts{buffer.data(), unit, width * unit};
      convert(parts, from.from(row, column), height, width);
      Converter(to_, real_dtype(to_))(to.from(row, column), parts, height, width);
    });
  }
  uint64_t zero = 0;
  const Plane zeros{reinterpret_cast<std::byte*>(&zero), 0, 0};
  const Plane imaginary = is_complex(from_) ? imaginary_part(from, from_) : zeros;
  for_each_block(rows, columns, [&](int64_t row, int64_t column, int64_t height, int64_t width) {
    convert(to.from(row, column), from.from(row, column), height, width);
    convert(imaginary_part(to, to_).from(row, column), imaginary.from(row, column), height, width);
  });
}

void copy_elements(const Strided& to, const Strided& from) {
  const Converter convert = converter(to.dtype, from.dtype);
  const std::array operands{to, from};
  const Sweep sweep({operands.data(), std::ssize(operands)});
  const auto copy = [&](const Loop::Tile& tile) {
    if (to.dtype != from.dtype || tile.planes[1].column_step != itemsize(to.dtype) || !sweep.streams(tile))
      return convert(tile.planes[0], tile.planes[1], tile.rows, tile.columns);
    for (int64_t row = 0; row < tile.rows; ++row)
      stream_bytes(tile.planes[0].from(row, 0).data, tile.planes[1].from(row, 0).data,
                   tile.columns * itemsize(to.dtype));
  };
  sweep.for_each_tile(kGrain / 2, [&](const Loop::Tile& tile) {
    // A plain transposition is no quicker through a panel, unless the panel's rows can be streamed.
    const bool gains = to.dtype != from.dtype || sweep.streams(tile);
    gains&& sweep.is_long() ? sweep.for_each_panel(tile, copy) : copy(tile);
  });
}

void copy_elements(const Tensor& to, const Tensor& from) {
  const Access source = Access::read(from);
  const Access target = Access::write(to);
  const bool is_small_and_dense = to.numel() <= kGrain && to.is_contiguous() && source.strides() == target.strides() &&
                                  to.sizes() == from.sizes() && target.strides() == to.strides();
  if (is_small_and_dense) {
    converter(to.dtype(), from.dtype())({target.data(), to.itemsize(), 0}, {source.data(), from.itemsize(), 0}, 1,
                                        to.numel());
  } else {
    copy_elements({to, target}, {from, source});
  }
}

void fill_elements(const Tensor& to, Scalar value) {
  alignas(int64_t) std::array<std::byte, sizeof(Bits128)> element{};
  value.store(element.data(), to.dtype());
  if (to.numel() <= kGrain && to.is_contiguous() && !to.storage().layout()) {
    converter(to.dtype(), to.dtype())({to.data(), to.itemsize(), 0}, {element.data(), 0, 0}, 1, to.numel());
  } else {
    copy_elements({to, Access::write(to)}, {element.data(), {}, {}, to.dtype()});
  }
}

}  // namespace rushlight::cpu
