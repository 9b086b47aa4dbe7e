#pragma once

#include <concepts>

#include "core/dtype.h"

namespace rushlight {

/// A Python number: a bool, an int or a float.
class Scalar {
 public:
  Scalar(bool value) : integer_(value ? 1 : 0), category_(Category::Bool) {}
  template <std::integral T>
  Scalar(T value) : integer_(static_cast<int64_t>(value)), category_(Category::Integer) {}
  Scalar(double value) : floating_(value), category_(Category::Floating) {}

  Category category() const { return category_; }
  bool is_floating() const { return category_ == Category::Floating; }
  /// The dtype of a tensor made from this number alone.
  DType natural_dtype() const {
    if (is_floating()) return default_dtype();
    return category_ == Category::Bool ? DType::Bool : DType::Int64;
  }

  template <class T>
  T to() const {
    return is_floating() ? element_cast<T>(floating_) : element_cast<T>(integer_);
  }

  /// Reads and writes one element in memory. A uint64 above 2^63 loads as the int64 with the same bits.
  static Scalar load(const void* element, DType dtype);
  void store(void* element, DType dtype) const;

  /// Raises if the number is outside the range of `dtype`.
  void check_fits(DType dtype) const;

 private:
  union {
    int64_t integer_;
    double floating_;
  };
  Category category_;
};

void append(std::string& out, const Scalar& value);

}  // namespace rushlight
