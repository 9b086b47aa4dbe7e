#include "cuda/simulation/arrays.h"

#include <bit>
#include <cmath>

#include "cuda/simulation/machine.h"

namespace rushlight::cuda::simulation {
namespace {

template <class Visit>
void for_each_element(const Array& array, const Visit& visitor) {
  visit(array.dtype, [&]<class T>() {
    if constexpr (is_floating(dtype_of<T>)) {
      T* element = static_cast<T*>(const_cast<void*>(array.data));
      Dims position(array.sizes.size(), 0);
      for (int64_t i = 0, count = product(array.sizes); i < count; ++i) {
        visitor(*element, i);
        for (int64_t dim = position.size() - 1; dim >= 0; --dim) {
          element += array.strides[dim];
          if (++position[dim] < array.sizes[dim]) break;
          element -= std::exchange(position[dim], 0) * array.strides[dim];
        }
      }
    }
  });
}

}  // namespace

void Array::check_placement(const char* what, int64_t alignment) const {
  check_on_device(what, data, extent(sizes, strides) * itemsize(dtype), std::max(alignment, itemsize(dtype)));
}

Numbers Array::load() const {
  Numbers values(product(sizes));
  if (data != nullptr) for_each_element(*this, [&](const auto& x, int64_t i) { values[i] = element_cast<double>(x); });
  return values;
}

void Array::store(const Numbers& values, double alpha, double beta) const {
  if (data == nullptr) return;
  for_each_element(*this, [&]<class T>(T& x, int64_t i) {
    x = element_cast<T>(beta == 0 ? alpha * values[i] : alpha * values[i] + beta * element_cast<double>(x));
  });
}

std::vector<int64_t> window_sources(Ints inputs, Ints outputs, Ints window, Ints stride, Ints padding, Ints dilation) {
  std::vector<int64_t> found;
  for (int64_t position = 0; position < product(outputs); ++position) {
    for (int64_t tap = 0; tap < product(window); ++tap) {
      int64_t source = 0;
      for (int64_t dim = 0; dim < window.size() && source >= 0; ++dim) {
        const int64_t at = position / product(outputs.from(dim + 1)) % outputs[dim] * stride[dim] - padding[dim] +
                           tap / product(window.from(dim + 1)) % window[dim] * dilation[dim];
        source = at >= 0 && at < inputs[dim] ? source * inputs[dim] + at : -1;
      }
      found.push_back(source);
    }
  }
  return found;
}

double read_factor(const void* address, DType data) {
  return data == DType::Float64 ? *static_cast<const double*>(address) : *static_cast<const float*>(address);
}

void round_to_tf32(Numbers& values) {
  constexpr uint32_t kDropped = (1U << 13U) - 1;
  for (double& value : values) {
    if (std::isfinite(value))
      value = std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + kDropped / 2) & ~kDropped);
  }
}

}  // namespace rushlight::cuda::simulation
