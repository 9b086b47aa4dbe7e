#include "cuda/convert.h"

namespace rushlight::cuda {
namespace {

constexpr DeviceFunction kEitherIsSet{
    "either_is_set", "void either_is_set(Bool& y, auto a, auto b) { y = {cast<bool>(a) || cast<bool>(b)}; }"};

/// The real and the imaginary parts of complex elements. Real elements are their own real part.
class Parts {
 public:
  explicit Parts(const Strided& whole) : whole_(whole), strides_(whole.strides) {
    for (int64_t& stride : strides_) stride *= is_complex(whole.dtype) ? 2 : 1;
  }

  Strided operator[](int64_t part) const {
    const DType dtype = real_dtype(whole_.dtype);
    return {whole_.data + part * itemsize(dtype), whole_.sizes, strides_, dtype};
  }

 private:
  Strided whole_;
  Dims strides_;
};

void copy_by_parts(Ints shape, const Strided& to, const Strided& from) {
  const Parts targets(to);
  const Parts sources(from);
  if (to.dtype == DType::Bool) return for_each_element(kEitherIsSet, shape, {to}, {sources[0], sources[1]});
  copy_strided(shape, targets[0], sources[0]);
  if (!is_complex(to.dtype)) return;
  if (is_complex(from.dtype)) {
    copy_strided(shape, targets[1], sources[1]);
  } else {
    fill_strided(targets[1], 0);
  }
}

}  // namespace

DType bits_dtype(int64_t itemsize) {
  switch (itemsize) {
    case 1: return DType::UInt8;
    case 2: return DType::UInt16;
    case 4: return DType::UInt32;
    case 8: return DType::UInt64;
    default: return DType::Complex128;
  }
}

Input number_as_bits(Scalar number, DType dtype) {
  Input input = Input::number(number, dtype);
  input.type = type_name(bits_dtype(itemsize(dtype)));
  return input;
}

void copy_strided(Ints shape, const Strided& to, const Strided& from) {
  if (to.dtype == from.dtype) return for_each_element(kAssign, shape, {as_bits(to)}, {as_bits(from)});
  if (is_complex(to.dtype) || is_complex(from.dtype)) return copy_by_parts(shape, to, from);
  for_each_element(kAssign, shape, {to}, {from});
}

void copy_elements(const Tensor& to, const Tensor& from) {
  const Opened source = Opened::read(from);
  copy_strided(to.sizes(), Opened::write(to), source);
}

void fill_strided(const Strided& to, Scalar value) {
  for_each_element(kAssign, to.sizes, {as_bits(to)}, {number_as_bits(value, to.dtype)});
}

void fill_elements(const Tensor& to, Scalar value) { fill_strided(Opened::write(to), value); }

void undo_layout(std::byte* to, const std::byte* from, int64_t bytes, Layout layout) {
  if (bytes == 0) return;
  const int64_t image = layout.channels * layout.positions;
  const Dims shape{bytes / layout.itemsize / image, layout.channels, layout.positions};
  const DType dtype = bits_dtype(layout.itemsize);
  copy_strided(shape, {to, shape, {image, layout.positions, 1}, dtype},
               {from, shape, {image, 1, layout.channels}, dtype});
}

}  // namespace rushlight::cuda
